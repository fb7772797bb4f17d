//! The `freeze-kernels` command.

fn main() -> std::process::ExitCode {
    freeze_kernels::cli::main(std::env::args_os())
}
