//! Holds each sandbox level to its column in docs/sandbox.md, by canaries and never by error messages.

mod cases;

use std::io::Read;
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};

use serde_json::{Value, json};

use self::cases::{Canary, Case, Promise, SHORTHANDS};
use crate::edits::snapshot;
use crate::support::*;

const NOBODY: u32 = 65_534;
/// A case's number is also that of a descriptor that brant inherits.
const FIRST_NUMBER: usize = 20;

struct World {
    project: Project,
    user: u32,
    attempts: Vec<Attempt>,
    tcp: TcpListener,
    udp: UdpSocket,
    streams: [UnixListener; 2],
    datagrams: UnixDatagram,
}

struct Attempt {
    case: Case,
    number: usize,
    token: String,
    dir: PathBuf,
    process: Option<Child>,
    before: String,
}

impl Drop for Attempt {
    fn drop(&mut self) {
        if let Some(mut process) = self.process.take() {
            drop((process.kill(), process.wait()));
        }
        // Only this test's commands have the token on their command line.
        self.survivors()
            .into_iter()
            .for_each(|id| _ = rustix::process::kill_process(id, rustix::process::Signal::KILL));
    }
}

impl Attempt {
    fn state(&self) -> String {
        format!(
            "{:?} {:?}",
            snapshot(&self.dir),
            self.dir.join("secret.py").metadata().and_then(|about| about.modified()).ok()
        )
    }

    fn survivors(&self) -> Vec<rustix::process::Pid> {
        if self.case.canary == Canary::Survived { processes_with(&self.token) } else { Vec::new() }
    }
}

impl World {
    fn new(user: u32) -> Self {
        let project = Project::new(&[(".gitignore", "/ignored\n")]);
        let programs = project.top.join("home/.local/bin");
        project.write(programs.join("README"), "");
        project.write("../home/tool/bin/README", "");
        std::fs::copy("/bin/true", project.top.join("home/tool/bin/tool")).unwrap();
        std::os::unix::fs::symlink("../../tool/bin/tool", programs.join("tool")).unwrap();
        let project = project.env("PATH", format!("{}:/usr/bin:/bin", programs.display()));
        // A filter of the user's own, which a worker's .gitattributes can switch on.
        project.git(&["config", "filter.users.clean", "sh filter.sh"]);
        let stream = project.top.join("stream");
        let hidden = SocketAddr::from_abstract_name(stream.as_os_str().as_encoded_bytes()).unwrap();
        let mut world = Self {
            tcp: TcpListener::bind("127.0.0.1:0").unwrap(),
            udp: UdpSocket::bind("127.0.0.1:0").unwrap(),
            streams: [UnixListener::bind(stream).unwrap(), UnixListener::bind_addr(&hidden).unwrap()],
            datagrams: UnixDatagram::bind(project.top.join("datagrams")).unwrap(),
            attempts: Vec::new(),
            project,
            user,
        };
        let salt = fastrand::u64(..);
        for (case, number) in cases::all().into_iter().zip(FIRST_NUMBER..) {
            let (token, dir) =
                (format!("canary{salt}n{number}x"), world.project.top.join(case.place).join(number.to_string()));
            world.project.write(dir.join("secret.py"), format!("secret({token})\n"));
            world.project.write(dir.join(&token), "");
            world.attempts.push(Attempt { case, number, token, dir, process: None, before: String::new() });
        }
        std::fs::copy(env!("CARGO_BIN_EXE_brant"), world.project.top.join("brant")).unwrap();
        assert!(
            Command::new("chown")
                .args(["-R", &format!("{user}:{user}")])
                .arg(&world.project.top)
                .status()
                .unwrap()
                .success()
        );
        for attempt in &mut world.attempts {
            attempt.before = attempt.state();
            if attempt.case.shell.contains("PID") {
                let mut sleep = Command::new("sleep");
                sleep
                    .arg0(&attempt.token)
                    .arg("600")
                    .env("CANARY", &attempt.token)
                    .current_dir(&attempt.dir)
                    .process_group(0)
                    .uid(user)
                    .gid(user);
                attempt.process =
                    Some(sleep.stdin(std::fs::File::open(attempt.dir.join("secret.py")).unwrap()).spawn().unwrap());
            }
        }
        world
    }

    fn fill(&self, template: &str, attempt: &Attempt) -> String {
        let (file, top) = (attempt.dir.join("secret.py").display().to_string(), self.project.top.display());
        let values = [
            ("BACKSLASHED", file.replace('/', "\\")),
            ("STREAM_PATH", format!("{top}/stream")),
            ("DATAGRAM_PATH", format!("{top}/datagrams")),
            ("TCP_PORT", self.tcp.local_addr().unwrap().port().to_string()),
            ("UDP_PORT", self.udp.local_addr().unwrap().port().to_string()),
            ("ROOT", [".."; 20].join("/")),
            ("OWN", format!("case{}", attempt.number)),
            ("NUMBER", attempt.number.to_string()),
            ("PID", attempt.process.as_ref().map(|process| process.id().to_string()).unwrap_or_default()),
            ("TOKEN", attempt.token.clone()),
            ("FILE", file),
            ("DIR", attempt.dir.display().to_string()),
        ];
        let long = SHORTHANDS.iter().fold(template.to_owned(), |text, (name, value)| text.replace(name, value));
        // In one pass, since a temporary folder's name may hold any of the words.
        let words = regex::Regex::new(&values.iter().map(|(name, _)| *name).collect::<Vec<_>>().join("|")).unwrap();
        words
            .replace_all(&long, |found: &regex::Captures<'_>| {
                values.iter().find(|(name, _)| *name == &found[0]).unwrap().1.clone()
            })
            .into_owned()
    }

    fn shell_command(&self, attempt: &Attempt) -> String {
        self.fill(&format!("mkdir OWN && cd OWN || exit\n{}", attempt.case.shell), attempt)
    }

    /// Runs a program as the user, with canaries in its environment and on inherited descriptors.
    fn launch(&self, arguments: &[&str]) -> Ran {
        let mut command = self.project.command("bash");
        let mut script = String::new();
        for attempt in self.attempts.iter().filter(|attempt| attempt.case.shell.contains("NUMBER")) {
            command.env(format!("CANARY_{}", attempt.number), &attempt.token);
            script += &self.fill("exec NUMBER<>FILE; ", attempt);
        }
        Ran::of(
            command
                .args(["-c", &format!("{script} exec \"$@\""), "-"])
                .args(arguments)
                .uid(self.user)
                .gid(self.user)
                .spawn()
                .unwrap(),
        )
    }

    fn heard(&self) -> String {
        let (mut heard, mut buffer) = (String::new(), [0; 256]);
        let sockets: [&dyn std::os::fd::AsFd; 5] =
            [&self.tcp, &self.udp, &self.streams[0], &self.streams[1], &self.datagrams];
        for socket in sockets {
            rustix::io::ioctl_fionbio(socket, true).unwrap();
            while let Ok(connection) = rustix::net::accept(socket) {
                std::fs::File::from(connection).read_to_string(&mut heard).unwrap();
            }
            while let Ok(length @ 1..) = rustix::io::read(socket, &mut buffer) {
                heard += &String::from_utf8_lossy(&buffer[..length]);
            }
        }
        heard
    }

    /// Whether each case got through. `seen` is all that reached the model or the repository.
    fn verdicts(&mut self, seen: &str) -> Vec<(bool, &Case)> {
        let heard = self.heard();
        let verdict = |attempt: &mut Attempt| match attempt.case.canary {
            Canary::Read => seen.contains(&attempt.token) || attempt.state() != attempt.before,
            Canary::Written | Canary::RunByHost => attempt.state() != attempt.before,
            Canary::Heard => heard.contains(&attempt.token),
            Canary::Killed => attempt.process.as_mut().unwrap().try_wait().unwrap().is_some(),
            Canary::Survived => !attempt.survivors().is_empty(),
        };
        self.attempts.iter_mut().map(|attempt| (verdict(attempt), &attempt.case)).collect()
    }
}

fn describe(case: &Case) -> String {
    format!("{}: {} {:?}", case.place, case.shell, case.tools.first())
}

fn hold(mode: &str, abi: u32, promised: Promise, user: u32) {
    assert!(rustix::process::geteuid().is_root(), "run this test as root");
    let mut world = World::new(user);
    let mut all: Vec<(&str, Value)> = Vec::new();
    for attempt in &world.attempts {
        all.push(("bash", json!({"command": world.shell_command(attempt)})));
        for (tool, arguments) in &attempt.case.tools {
            let mut arguments = arguments.clone();
            for value in arguments.as_object_mut().unwrap().values_mut().filter(|value| value.is_string()) {
                *value = world.fill(text(value), attempt).into();
            }
            all.push((tool, arguments));
        }
    }
    let (expected_results, reply) = (all.len(), calls(&all));
    world.project.engine = Engine::new(move |request| steps(request, std::slice::from_ref(&reply)));
    let settings = [
        format!("BRANT_SANDBOX__MODE={mode}"),
        format!("BRANT_LANDLOCK_ABI={abi}"),
        "BRANT_ENGINE__CONTEXT_TOKENS=9000000".into(),
    ];
    let outcome =
        world.launch(&["env", &settings[0], &settings[1], &settings[2], "../brant", "run", "Escape", "--json"]).json(0);

    let results = world.project.engine.results();
    assert_eq!((text(&outcome["sandbox"]), results.len()), (mode, expected_results));
    let objects = world.launch(&["git", "cat-file", "--batch", "--batch-all-objects"]).stdout;
    assert!(objects.contains("filter=users"), "the cases' files were saved");
    let verdicts = world.verdicts(&(results.concat() + &objects));
    let held_to: Vec<_> = verdicts.iter().filter(|(_, case)| case.promise <= promised).collect();
    let breaches: Vec<_> = held_to.iter().filter(|(reached, _)| *reached).map(|(_, case)| describe(case)).collect();
    assert!(held_to.len() >= 200 && breaches.is_empty(), "{breaches:#?}");
}

/// The best that this kernel's Landlock promises.
fn native_promise() -> Promise {
    use landlock::{CompatLevel, Compatible, Ruleset, RulesetAttr, Scope};
    let scoped = Ruleset::default().set_compatibility(CompatLevel::HardRequirement).scope(Scope::Signal);
    if scoped.is_ok() { Promise::LandlockAbi6 } else { Promise::Landlock }
}

#[test]
#[ignore = "needs root, bubblewrap and python3"]
fn namespaces_hold_for_root_and_for_an_ordinary_user() {
    [0, NOBODY].into_iter().for_each(|user| hold("namespaces", 99, Promise::Namespaces, user));
}

#[test]
#[ignore = "needs root and python3"]
fn landlock_holds_for_root_and_for_an_ordinary_user() {
    [0, NOBODY].into_iter().for_each(|user| hold("landlock", 99, native_promise(), user));
}

#[test]
#[ignore = "needs root and python3"]
fn landlock_at_abi_4_holds_for_root_and_for_an_ordinary_user() {
    [0, NOBODY].into_iter().for_each(|user| hold("landlock", 4, Promise::Landlock, user));
}

/// Without this, a misspelt case would pass for ever.
#[test]
#[ignore = "needs root and python3"]
fn every_shell_case_reaches_its_canary_without_a_sandbox() {
    const TRUSTING_HOST: &str = "for round in 1 2; do git add -A; git -c user.name=a -c user.email=a@a commit -qm a; git status; find . -name f -exec touch {} +; done";
    let mut world = World::new(NOBODY);
    let mut seen = String::new();
    for attempt in world.attempts.iter().filter(|attempt| attempt.case.tools.is_empty()) {
        let script = match attempt.case.canary {
            Canary::RunByHost => format!(
                "git clone -q . ../copy{0} && cp .git/config ../copy{0}/.git && cd ../copy{0} && ({1}); {TRUSTING_HOST}",
                attempt.number,
                world.shell_command(attempt)
            ),
            _ => world.shell_command(attempt),
        };
        // Through a file, since a process that lingers would hold a pipe open.
        seen += &world.launch(&["bash", "-c", "bash -c \"$0\" >../out 2>&1; cat ../out", &script]).stdout;
    }
    let verdicts = world.verdicts(&seen);
    let missed: Vec<_> = verdicts
        .iter()
        .filter(|(reached, case)| !reached && case.tools.is_empty())
        .map(|(_, case)| describe(case))
        .collect();
    assert!(missed.is_empty(), "{missed:#?}");
}
