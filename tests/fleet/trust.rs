//! Neither side takes the other's word, and strangers are kept out.

use futures_util::StreamExt;

use super::*;

#[test]
#[ignore = "needs nats-server"]
fn a_check_that_passes_only_on_the_runner_lands_nothing() {
    let project = Project::new(&[])
        .replies([write("a", "a")])
        .env("BRANT_SANDBOX__ENV", "['LENIENT']")
        .env("BRANT_BUDGET__RETURNS", 0);
    let (project, _nats) = with_nats(project);
    let _runner = runner(&project, "lenient", &[("LENIENT", "yes")]);
    let check = "test ! -e a || test $LENIENT";
    assert_eq!(project.run(&["Write a", "--check", check]).json(1)["status"], "check_failed");
    let plan =
        project.plan(format!("check = '{check}'\ntask = [{{name = 'a', prompt = 'a', check = '{check}'}}]")).json(1);
    assert_eq!(statuses(&plan), ["a=check_failed"]);
    let plan = project.plan(format!("task = [{{name = 'a', prompt = 'a', check = '{check}'}}]")).json(1);
    assert_eq!(statuses(&plan), ["a=check_failed"]);
    assert_eq!(project.git(&["branch", "--list", "brant/*"]), "");
}

#[test]
#[ignore = "needs nats-server"]
fn a_coordinator_opens_nothing_on_a_runner() {
    let project = Project::new(&[]);
    let canary = project.top.join("home/canary");
    let project = project.env("BRANT_SANDBOX__MODE", "none").env("BRANT_EXTENSIONS__ALLOW_ANY", true);
    let (project, _nats) = with_nats(project.replies([bash(&format!("touch {}", canary.display()))]));
    let _runner =
        runner(&project, "strict", &[("BRANT_SANDBOX__MODE", "auto"), ("BRANT_EXTENSIONS__ALLOW_ANY", "false")]);
    assert_ne!(project.run(&["Touch it"]).json(0)["sandbox"], "none");
    let outcome = project.run(&["Touch it", "--extension", &format!("touch {}", canary.display())]).json(0);
    assert!(outcome["warnings"].to_string().contains("touch"), "{outcome}");
    assert_eq!(project.run(&["Use it", "--tool", "gh_pr_view"]).json(1)["error"]["code"], "not_allowed");
    assert!(!canary.exists());

    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let setup = format!("bash -c 'echo > /dev/tcp/127.0.0.1/{}'", listener.local_addr().unwrap().port());
    let failure = project.env("BRANT_PROJECT__SETUP", setup).run(&["Go"]).json(1)["error"].clone();
    assert!(text(&failure["hint"]).contains("nats.setup_network"), "{failure}");
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}

/// Takes the next offer, and says that `commit` is the finished work.
async fn pretend(url: &str, commit: &str) {
    let jetstream = async_nats::jetstream::new(async_nats::connect(url).await.unwrap());
    let mut offers = jetstream.get_key_value("brant_offers").await.unwrap().watch_with_history(">").await.unwrap();
    let leases = jetstream.get_key_value("brant_leases").await.unwrap();
    let ticket = loop {
        let ticket = offers.next().await.unwrap().unwrap().key;
        if leases.update(&ticket, "held".into(), 0).await.is_ok() {
            break ticket;
        }
    };
    let mut mail = jetstream.client().subscribe(format!("brant.mail.{ticket}.down")).await.unwrap().skip(1);
    let send = async |message: Value| {
        jetstream.publish(format!("brant.mail.{ticket}.up"), message.to_string().into()).await.unwrap().await.unwrap()
    };
    send(json!({"hello": {"runner": "liar", "known": []}})).await;
    let record =
        serde_json::from_slice::<Value>(&mail.next().await.unwrap().payload).unwrap()["dossier"]["record"].take();
    let logs = json!({"folder": "/", "files": []});
    send(json!({"report": {"events": [], "outcome": record["outcome"], "progress": record["progress"], "files": commit, "logs": logs}})).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs nats-server"]
async fn work_from_elsewhere_or_outside_the_scope_is_refused() {
    let (project, nats) = with_nats(Project::new(&[("forbidden", "old")]));
    project.write("forbidden", "new");
    let outside = project.git(&[
        "commit-tree",
        "-p",
        "HEAD",
        "-m",
        "Outside",
        &format!("{}^{{tree}}", project.git(&["stash", "create"])),
    ]);
    project.git(&["checkout", "."]);
    let unrelated = project.git(&["commit-tree", "-m", "Unrelated", "HEAD^{tree}"]);
    let id = project.run(&["Go", "--scope", "allowed", "--detach"]).json(0)["id"].clone();
    for commit in ["HEAD", &unrelated, &outside] {
        pretend(&nats.url(), commit).await;
    }
    let outcome = project.brant(&["wait", text(&id), "--json"]).json(1);
    assert_eq!((&outcome["error"]["code"], &outcome["branch"]), (&json!("out_of_scope"), &Value::Null));
    let logs = logs(&project, &id);
    assert!(logs.contains("not an Oid") && logs.contains("doesn't come from the task's base"), "{logs}");
}

#[test]
#[ignore = "needs nats-server and openssl"]
fn a_server_with_tls_and_a_password_takes_only_those_who_have_them() {
    let project = Project::new(&[]);
    let script = "key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'; cd ..
        openssl req -x509 $key -keyout ca.key -out ca.pem -subj /CN=ca
        openssl req -x509 $key -keyout own.key -out own.pem -subj /CN=own -CA ca.pem -CAkey ca.key \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    assert_eq!(Ran::of(project.command("sh").args(["-ec", script]).spawn().unwrap()).code, 0);
    let [ca, cert, key] = ["ca.pem", "own.pem", "own.key"].map(|name| project.top.join(name).display().to_string());
    let nats = Nats::start(
        &project,
        &[
            "--tlsverify",
            "--tlscert",
            &cert,
            "--tlskey",
            &key,
            "--tlscacert",
            &ca,
            "--user",
            "me",
            "--pass",
            "hush-hush",
        ],
    );
    let project =
        project.env("BRANT_NATS__URL", nats.url()).env("BRANT_NATS__USER", "me").env("BRANT_NATS__PASSWORD", "wrong");
    let plan = "task = [{name = 'a', run = 'touch a'}]";
    assert_eq!(project.plan(plan).json(2)["error"]["code"], "nats_failed");
    let project = project.env("BRANT_NATS__CA", ca).env("BRANT_NATS__CERT", cert).env("BRANT_NATS__KEY", key);
    assert!(text(&project.plan(plan).json(2)["error"]["message"]).contains("refused the login"));
    let project = project.env("BRANT_NATS__PASSWORD", "hush-hush");
    let _runner = runner(&project, "only", &[]);
    project.plan(plan).json(0);
    assert!(!project.brant(&["config"]).stdout.contains("hush-hush"));
}
