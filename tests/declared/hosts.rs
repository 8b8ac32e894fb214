//! Declared tools in PowerShell, over SSH, and through the Windows launcher.

use std::process::Child;

use serde_json::json;

use super::{run, spreading, with_tools};
use crate::support::*;

const POWERSHELL: &str = r#"
tool.greet = {interpreter = 'powershell', command = "$who = {who}\nWrite-Output \"Größe $who\"\nsh -c 'exit 42'"}
tool.throws = {interpreter = 'powershell', command = 'throw "no board"'}
"#;

fn assert_powershell_works(project: &Project, transport: &str) {
    let details = &run(project, "greet", &[r"who=C:\Program Files (x86)\it's"]).json(1)["error"]["details"];
    let expected = json!([r"Größe C:\Program Files (x86)\it's", 42, transport]);
    assert_eq!(json!([details["stdout_tail"], details["exit_code"], details["via_transport"]]), expected, "{details}");
    let errors = &run(project, "throws", &[]).json(1)["error"]["details"]["stderr_tail"];
    assert!(text(errors).contains("no board") && !text(errors).contains("CLIXML"), "{errors}");
}

#[test]
#[ignore = "needs PowerShell"]
fn powershell_runs_locally() {
    let project = with_tools(POWERSHELL);
    assert_powershell_works(&project, "local");
    assert_eq!(
        run(&project.env("PATH", "/nowhere"), "throws", &[]).json(2)["error"]["code"],
        "POWERSHELL_NOT_AVAILABLE"
    );
}

/// .NET splits a command line by Windows's rules on Linux too, so this checks `argv` for Windows.
#[test]
#[ignore = "needs PowerShell"]
fn the_windows_launcher_passes_words_and_exit_codes_and_kills_the_tree() {
    let word = format!("tree-{}", fastrand::u64(..));
    let project = with_tools(&format!(
        r#"{POWERSHELL}
        tool.words = {{argv = ['printf', '[%s]', '{{a}}', '{{b}}', '{{file}}'], arg.file.type = 'path'}}
        tool.hang = {{argv = ['sh', '-c', "sh -c 'sleep 600; :' {word}; :"], timeout = 5}}"#
    ));
    // Linux has no folder by the Windows name of the working one, so a link gives it that name.
    let windows_name = format!(r"\\wsl.localhost\U{}", project.repo.display().to_string().replace('/', r"\"));
    std::fs::create_dir(project.top.join("state")).unwrap();
    std::os::unix::fs::symlink(&project.repo, project.top.join("state").join(windows_name)).unwrap();
    project.write("../bin/pwsh.exe", "#!/bin/sh\nexec pwsh \"$@\"");
    Ran::of(project.command("chmod").args(["+x", "../bin/pwsh.exe"]).spawn().unwrap());
    let path = format!("{}/bin:{}", project.top.display(), std::env::var("PATH").unwrap());
    let project = project.env("PATH", path).env("WSL_DISTRO_NAME", "U").env("BRANT_TOOLS__HOST", "wsl");
    assert_powershell_works(&project, "wsl");
    let data = &run(&project, "words", &[r#"a=é "b\" c\"#, "b=", "file=/mnt/c/a b"]).json(0)["data"];
    assert_eq!(data["stdout_tail"], r#"[é "b\" c\][][C:\a b]"#);
    assert_eq!(
        json!([run(&project, "hang", &[]).json(1)["error"]["code"], processes_with(&word).len()]),
        json!(["TIMEOUT_SHELL", 0])
    );
}

struct Sshd(Child);

impl Sshd {
    fn start(project: Project) -> (Self, Project) {
        let top = project.top.display().to_string();
        for key in ["host", "user", "stranger"] {
            assert_eq!(
                Ran::of(
                    project
                        .command("ssh-keygen")
                        .args(["-q", "-t", "ed25519", "-N", "", "-f", &format!("../{key} key")])
                        .spawn()
                        .unwrap()
                )
                .code,
                0
            );
        }
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let settings = format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey \"{top}/host key\"\nAuthorizedKeysFile \"{top}/user key.pub\"\nPidFile none\n\
             StrictModes no\nUsePAM yes\nPasswordAuthentication no\nKbdInteractiveAuthentication no\nSetEnv HOME={top}/home \"PATH={}\"\n",
            std::env::var("PATH").unwrap()
        );
        project.write("../sshd_config", settings);
        project.write("../known hosts", format!("[127.0.0.1]:{port} {}", project.read("../host key.pub")));
        std::fs::create_dir_all("/run/sshd").unwrap();
        let sshd = Self(
            project
                .command("/usr/sbin/sshd")
                .args(["-D", "-f", &format!("{top}/sshd_config"), "-E", &format!("{top}/sshd.log")])
                .spawn()
                .unwrap(),
        );
        eventually("sshd listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        let project = project.env("WLB_SSH_HOST", "127.0.0.1").env("WLB_SSH_PORT", port);
        (
            sshd,
            project
                .env("WLB_SSH_KEY", format!("{top}/user key"))
                .env("WLB_SSH_KNOWN_HOSTS", format!("{top}/known hosts")),
        )
    }

    fn drop_connections(&self) {
        let children = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.0.id())).unwrap_or_default();
        for child in children.split_whitespace().filter_map(|child| rustix::process::Pid::from_raw(child.parse().ok()?))
        {
            let _ = rustix::process::kill_process(child, rustix::process::Signal::KILL);
        }
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        self.drop_connections();
        drop((self.0.kill(), self.0.wait()));
    }
}

#[test]
#[ignore = "needs root, sshd and PowerShell"]
fn ssh_reuses_its_connection_and_ends_what_it_started() {
    let word = format!("tree-{}", fastrand::u64(..));
    let hang = spreading(&word);
    let tools = format!(
        "{POWERSHELL}tool.fail = {{command = 'pwd; exit 255', workdir = '/usr'}}\ntool.late = {{command = \"{hang}\", timeout = 2}}\ntool.hang.command = \"{hang}\""
    );
    let (sshd, project) = Sshd::start(with_tools(&tools));
    assert_powershell_works(&project, "ssh");
    let error = &run(&project, "fail", &[]).json(1)["error"];
    assert_eq!(
        json!([error["code"], error["details"]["exit_code"], error["details"]["stdout_tail"]]),
        json!(["TOOL_FAILED", 255, "/usr"])
    );
    assert_eq!(run(&project, "late", &[]).json(1)["error"]["code"], "TIMEOUT_SHELL");
    eventually("the remote tree has ended", || processes_with(&word).is_empty());
    assert_eq!(project.read("../sshd.log").matches("Accepted publickey").count(), 1);

    let start = || {
        let child = project.spawn(&["tool", "run", "hang", "--json"]);
        eventually("it runs", || processes_with(&format!("\0{word}\0")).len() == 2);
        child
    };
    let mut killed = start();
    drop((killed.kill(), killed.wait()));
    eventually("the remote tree has ended", || processes_with(&word).is_empty());
    let cut = start();
    sshd.drop_connections();
    assert_eq!(Ran::of(cut).json(1)["error"]["code"], "SSH_CONNECTION_LOST");
    eventually("the remote tree has ended", || processes_with(&word).is_empty());
}

/// The command dies first, while most of its children are still to be killed.
#[test]
#[ignore = "needs root and sshd"]
fn ssh_ends_every_one_of_many_children_that_left_the_group() {
    let word = format!("tree-{}", fastrand::u64(..));
    let crowd = format!("for _ in $(seq 150); do setsid sh -c 'sleep 600; :' {word} & done; wait");
    let (_sshd, project) = Sshd::start(with_tools(&format!("tool.crowd.command = \"{crowd}\"")));
    let mut killed = project.spawn(&["tool", "run", "crowd", "--json"]);
    eventually("they run", || processes_with(&format!("\0{word}\0")).len() == 150);
    drop((killed.kill(), killed.wait()));
    eventually("the remote tree has ended", || processes_with(&word).is_empty());
}

#[test]
#[ignore = "needs root and sshd"]
fn ssh_names_a_refused_key_a_changed_host_key_and_a_host_that_is_gone() {
    let (sshd, project) = Sshd::start(with_tools("tool.t.command = 'true'"));
    let code = |project: &Project| run(project, "t", &[]).json(1)["error"]["code"].clone();
    run(&project, "t", &[]).json(0);
    let known = project.read("../known hosts");
    project
        .write("../known hosts", known.replace(&project.read("../host key.pub"), &project.read("../stranger key.pub")));
    assert_eq!(code(&project), "SSH_HOSTKEY_REJECTED");
    project.write("../known hosts", known);
    let stranger = project.top.join("stranger key");
    let project = project.env("WLB_SSH_KEY", stranger.display());
    assert_eq!(code(&project), "SSH_AUTH_FAILED");
    drop(sshd);
    assert_eq!(code(&project), "SSH_HOST_UNREACHABLE");
}
