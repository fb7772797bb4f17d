//! A tool and a runtime of different releases.

use frozen_kernels_host::session::{Process, Replay, Request, Runtime, Session};
use std::fs;

fn session(request: &Request) -> (tempfile::TempDir, Session) {
    let dir = tempfile::tempdir().unwrap();
    let session = Session::create(dir.path(), request).unwrap();
    (dir, session)
}

#[test]
fn a_runtime_that_does_not_watch_kernels_finds_no_request() {
    let replay = Some(Replay::Drawn(3));
    let record = Request::Record { spool: "/spool".into(), replay, is_simulated: true };
    let recording = r#"{"record":{"spool":"/spool","replay":{"drawn":3},"is_simulated":true}}"#;
    for (request, json) in [(record, recording), (Request::Observe, r#""observe""#)] {
        let (dir, _) = session(&request);
        assert_eq!(fs::read_to_string(dir.path().join("request-2.json")).unwrap(), json);
        assert!(!dir.path().join("request-1.json").exists());
    }
}

#[test]
fn what_the_first_runtime_writes_is_understood() {
    let (dir, session) = session(&Request::Observe);
    fs::write(dir.path().join("process-1"), include_bytes!("fixtures/process-1.json")).unwrap();
    let [(process, runtime)] = session.signed_processes().unwrap().try_into().unwrap();
    let outcome = process.outcome.unwrap();
    assert_eq!((outcome.report.jit, outcome.kernels.len(), outcome.devices.len()), (1, 1, 1));
    assert_eq!((&*runtime.package, &*runtime.version), ("frozen-kernels", "0.1.0"));
}

#[test]
fn a_runtime_that_cannot_read_the_request_names_both_versions() {
    let (dir, session) = session(&Request::Observe);
    fs::write(dir.path().join("tool-version"), "0.10.0").unwrap();
    fs::rename(dir.path().join("request-2.json"), dir.path().join("request-3.json")).unwrap();
    let runtime = Runtime::new("frozen-kernels", "0.9.0", "0.11.4".into());
    let error = session.request_to(&runtime).unwrap_err().to_string();
    assert!(
        error.starts_with("freeze-kernels is 0.10.0, and the program has frozen-kernels 0.9.0")
    );
    assert!(error.ends_with("Update frozen-kernels to 0.10.0, and build the program again"));
}

#[test]
fn a_tool_that_cannot_read_a_process_names_both_versions() {
    let (dir, session) = session(&Request::Observe);
    let runtime = Runtime::new("frozen-kernels-cubecl-0-12", "9.0.0", "0.12.0".into());
    session.publish_as(&runtime, &Process::default()).unwrap();
    assert_eq!(session.signed_processes().unwrap(), [(Process::default(), runtime.clone())]);

    let future = serde_json::json!({"pid": "a word", "runtime": runtime});
    fs::write(dir.path().join("process-2"), future.to_string()).unwrap();
    let error = session.processes().unwrap_err().to_string();
    assert!(error.starts_with(concat!("freeze-kernels is ", env!("CARGO_PKG_VERSION"))), "{error}");
    assert!(
        error.contains("cubecl-0-12 9.0.0") && error.ends_with("Update freeze-kernels to 9.0.0")
    );
}
