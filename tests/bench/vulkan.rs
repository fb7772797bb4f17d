//! Whole runs of NL4D on a Vulkan device.

use crate::measure::{Goal::*, *};
use frozen_kernels_tests::Site;

const LINE: &str = "./fixture denoise --device vulkan";

pub fn measure() {
    let site = Site::with(&["fixture"]);
    // The driver's default cache is below the home folder, so a new home is an empty cache.
    let at_home = |home: &str, setup: &str| {
        let mut command = site.command(LINE);
        command.env("HOME", site.path(home)).env("FIXTURE_SETUP", setup);
        command
    };
    site.tool(&format!("--target vulkan -- {LINE}")).ok();
    make_peer(&site, |line| site.command(line), LINE);
    let jit = seconds(&mut at_home("first", "none"));
    let peer = seconds(&mut at_home("second", "peer:peer.db"));
    let peer_again = seconds(&mut at_home("second", "peer:peer.db"));
    let frozen = || {
        let _ = std::fs::remove_dir_all(site.path("third"));
        all_from(Origin::Bundle, &site, &mut at_home("third", ""))
    };
    let [warm, ours] = medians(5, [&|| seconds(&mut at_home("home", "peer:warm.db")), &frozen]);
    figure("JIT", jit, "s");
    figure("CubeCL's bundle", peer, "s");
    figure("The same again, with the driver's cache filled", peer_again, "s");
    figure("Every cache warm", warm, "s");
    figure("Frozen", ours, "s");
    target("Faster than JIT", jit / ours, "x", AtLeast(8.0));
    target("Faster than CubeCL's bundle", peer / ours, "x", AtLeast(4.0));
    target("Against every cache warm", ours / warm, "x", AtMost(1.2));
}
