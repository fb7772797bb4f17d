//! Programs that never end, and are driven by a client.

use frozen_kernels_tests::{Outcome, Run, Site};

const SERVER: &str = "listen:{port} serve";
const CLIENT: &str = "./fixture ask:{port}=3 ask:{port}=5";

fn drive(site: &Site, options: &str, client: &str, steps: &str) -> Outcome {
    let mut command = site.command(&format!("freeze-kernels {options} --client"));
    command.args([client, "--", "./fixture"]).args(steps.split(' ')).run()
}

/// Freezes and checks without a warning, and gives the number of kernels.
fn kernels(target: &str, client: &str, steps: &str) -> u64 {
    let site = Site::with(&["fixture"]);
    let [frozen, checked] = ["", "check"].map(|command| {
        drive(&site, &format!("{command} --json --target {target}"), client, steps).ok()
    });
    for outcome in [&frozen, &checked] {
        assert!(!outcome.stderr.lines().any(|line| line.starts_with("warning")), "{outcome:?}");
    }
    frozen.json()["bundles"][0]["kernels"].as_u64().unwrap()
}

fn failure(client: &str, steps: &str) -> Outcome {
    drive(&Site::with(&["fixture"]), "--quiet --target a10g --timeout 5", client, steps).exits(1)
}

#[test]
fn a_server_is_frozen_and_checked_through_its_client() {
    let site = Site::with(&["fixture"]);
    drive(&site, "--target sm_86", CLIENT, SERVER).ok().says("2 kernels");
    drive(&site, "check --target a10g", CLIENT, SERVER).ok();
    drive(&site, "run --target a10g", CLIENT, SERVER)
        .ok()
        .says("[0, 5, 10, 15]")
        .says("2 from bundles");
    drive(&site, "check --target a10g", "./fixture ask:{port}=4", SERVER).exits(1).says("now 4");
}

#[test]
fn a_server_may_start_slowly_fork_tune_or_ignore_sigterm() {
    assert_eq!(kernels("a10g", CLIENT, "sleep:1500 listen:{port} serve"), 2);
    assert_eq!(kernels("a10g", CLIENT, "listen:{port} fork:3 serve"), 2);
    assert_eq!(kernels("a10g", CLIENT, "ignore-sigterm listen:{port} serve"), 2);
    assert!(kernels("a10g", CLIENT, "tune listen:{port} serve") > 4);
}

#[test]
fn a_vulkan_server_has_the_drivers_part_frozen_too() {
    assert_eq!(kernels("vulkan", CLIENT, "vulkan listen:{port} serve"), 2);
}

#[test]
fn without_a_port_the_client_is_tried_until_it_succeeds_and_runs_take_turns() {
    let site = Site::with(&["fixture"]);
    // Each server claims the address `mine`, and its client frees it.
    site.script("server", "mkdir mine && ./fixture scale:3 && touch mine/ready && exec sleep 600");
    site.script("client", "rm mine/ready && rmdir mine");
    site.tool("--target a10g,t4,l4 --jobs 3 --client ./client -- ./server").ok().says("1 kernel");
}

#[test]
fn each_way_of_failing_has_its_own_message() {
    failure(CLIENT, "print:{port}-loading sleep:600000")
        .says("nothing listened on port")
        .says("-loading");
    failure(CLIENT, "print:{port}-broken exit:3")
        .says("ended before it was ready (exit status: 3)")
        .says("-broken");
    failure("./fixture ask:{port}=3 ask:{port}=0", SERVER)
        .says("died while its client ran")
        .says("the server has no width");
    failure("./fixture print:refused exit:4", SERVER)
        .says("its client failed (exit status: 4)")
        .says("| refused");
    failure("./fixture print:waiting sleep:600000", SERVER)
        .says("still running after 5s")
        .says("| waiting");
    failure("./fixture print:refused exit:4", "sleep:600000")
        .says("failed in every try")
        .says("| refused");
}

#[test]
fn a_server_under_run_lacks_the_calls_that_its_driver_lacks() {
    let (site, steps) = (Site::with(&["fixture"]), format!("time-as-13 {SERVER}"));
    drive(&site, "run --target a10g --driver 12.8", CLIENT, &steps).ok();
    drive(&site, "run --target a10g --driver 12.2", CLIENT, &steps).exits(1);
}

#[test]
fn the_configuration_names_a_client_and_other_braces_stay() {
    let site = Site::with(&["fixture"]);
    site.write(
        "freeze-kernels.toml",
        "targets = ['a10g']\r\nprogram = './fixture'\r\n\
         [workloads.api]\r\nargs = ['print:{other}', 'listen:PORT', 'serve']\r\n\
         env = { PORT = '{port}' }\r\nclient = ['./fixture', 'ask:PORT=3']\r\n\
         [workloads.batch]\r\nargs = ['print:{port}', 'scale:4']\r\n",
    );
    site.tool("--verbose").ok().says("{other}\n").says("{port}\n").says("2 kernels");
    site.tool("check").ok();
}

#[test]
fn a_client_is_split_into_words_and_reaches_no_shell() {
    let site = Site::with(&["fixture"]);
    let freeze = |client, steps| drive(&site, "--target a10g", client, steps);
    freeze("./fixture 'print:a b; $(touch made)' exit:3 {port}", SERVER)
        .exits(1)
        .says("| a b; $(touch made)");
    assert!(!site.path("made").exists());
    freeze("./fixture 'open", SERVER).exits(2).says("a quote that is not closed");
    freeze(" ", SERVER).exits(2).says("is empty");
    freeze(CLIENT, "listen:80 serve").exits(2).says("is told {port}, and the server is not");
    freeze("./absent {port}", SERVER).exits(1).says("cannot run ./absent");
}
