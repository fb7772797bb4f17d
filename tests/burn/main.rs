//! The Burn examples. `scripts/test --full` runs these.

use frozen_kernels_tests::{Run, Site, variable};

/// A freeze uses none of these.
const SEEDS: &str = "1,2,3,4,5,6,7,8,9,10";

fn site_with_model() -> Site {
    let site = Site::with(&["embed"]);
    std::os::unix::fs::symlink(variable("FREEZE_KERNELS_MODEL"), site.path("model")).unwrap();
    site
}

fn holds_whichever_kernel_wins(site: &Site, line: &str) {
    println!("{}", site.tool(&format!("--quiet --target sm_86,h100 -- {line}")).ok().stdout);
    site.tool(&format!("check --quiet --target sm_86,h100 --seed {SEEDS} -- {line}"))
        .ok()
        .says("in 50 runs");
}

#[test]
fn the_model_compiles_nothing_on_any_card_under_any_seed() {
    holds_whichever_kernel_wins(&site_with_model(), "./embed --model model hello");
}

#[test]
fn training_compiles_nothing_on_any_card_under_any_seed() {
    holds_whichever_kernel_wins(&Site::with(&["train"]), "./train");
}

/// The same model under ONNX Runtime.
const REFERENCE: &str = r#"
import sys, numpy, onnxruntime, tokenizers
tokenizer = tokenizers.Tokenizer.from_file("model/tokenizer.json")
tokenizer.no_padding()
session = onnxruntime.InferenceSession("model/model.onnx")
for text in sys.argv[1:]:
    ids = numpy.array([tokenizer.encode(text).ids])
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    mean = session.run(None, inputs)[0][0].mean(axis=0)
    print((mean / numpy.linalg.norm(mean)).tolist())
"#;

#[test]
fn on_vulkan_nothing_is_benchmarked_and_the_embeddings_are_right() {
    let (site, line) = (site_with_model(), "./embed --model model --device vulkan");
    let texts = ["The kernels were compiled last week.", "A cat sat on the mat."];
    println!(
        "{}",
        site.command(&format!("freeze-kernels --quiet --target vulkan --prune -- {line}"))
            .args(texts)
            .run()
            .ok()
            .stdout
    );
    let ours = site.command(line).args(texts).run().warns(&[]).stdout;
    let report = site.report();
    assert!(
        report.jit == 0 && report.tuning.measured == 0 && report.tuning.reused > 0,
        "{report:?}"
    );

    let mut python = site.command("python3 -c");
    python
        .arg(REFERENCE)
        .args(texts)
        .env("PYTHONPATH", variable("FREEZE_KERNELS_BUILD").join("python"));
    let numbers = |text: &str| {
        text.lines()
            .flat_map(|line| serde_json::from_str::<Vec<f64>>(line).unwrap())
            .collect::<Vec<_>>()
    };
    let (ours, theirs) = (numbers(&ours), numbers(&python.run().ok().stdout));
    assert_eq!((ours.len(), theirs.len()), (2 * 384, 2 * 384));
    let worst = ours.iter().zip(&theirs).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
    println!("largest difference: {worst:e}");
    assert!(worst < 1e-3);
}
