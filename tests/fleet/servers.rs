//! A real NATS server and real runners, which end with their test.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use crate::support::*;

pub struct Process(pub Child);

impl Process {
    /// Returns once it has printed `ready`, with what it printed until then.
    fn start(command: &mut Command, ready: &str) -> (Self, String) {
        let mut process = Self(command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap());
        let (mut lines, mut said) = (BufReader::new(process.0.stderr.take().unwrap()).lines(), String::new());
        while !said.contains(ready) {
            said += &(lines.next().unwrap_or_else(|| panic!("it ended: {said}")).unwrap() + "\n");
        }
        std::thread::spawn(move || lines.map_while(Result::ok).for_each(|line| println!("{line}")));
        (process, said)
    }

    pub fn kill(&mut self) {
        drop((self.0.kill(), self.0.wait()));
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

pub struct Nats {
    pub process: Process,
    port: String,
    store: PathBuf,
}

impl Nats {
    pub fn start(project: &Project, flags: &[&str]) -> Self {
        Self::on("-1", project.top.join("nats"), flags)
    }

    fn on(port: &str, store: PathBuf, flags: &[&str]) -> Self {
        let mut command = Command::new("nats-server");
        command.env("PATH", std::env::var("PATH").unwrap() + ":/usr/sbin");
        let (process, said) = Process::start(
            command.args(["-js", "-a", "127.0.0.1", "-p", port, "-sd"]).arg(&store).args(flags),
            "Server is ready",
        );
        let port = said.split("client connections on 127.0.0.1:").nth(1).unwrap().lines().next().unwrap().to_owned();
        Self { process, port, store }
    }

    pub fn start_again(&mut self) {
        *self = Self::on(&self.port, self.store.clone(), &[]);
    }

    pub fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.port)
    }
}

/// It has a home of its own, and sends its name as its engine's key.
pub fn runner(project: &Project, name: &str, env: &[(&str, &str)]) -> Process {
    let mut command = project.command(env!("CARGO_BIN_EXE_brant"));
    command.args(["runner", "--name", name]).current_dir(project.top.join("home"));
    command.env("BRANT_HOME", project.top.join(name)).env("BRANT_ENGINE__API_KEY", name).envs(env.iter().copied());
    Process::start(&mut command, "joined as").0
}

pub fn asker(request: &Request) -> &str {
    request.headers.get("authorization").map_or("", |key| key.trim_start_matches("Bearer "))
}
