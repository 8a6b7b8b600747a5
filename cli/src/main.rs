//! The `hipsan` command.

fn main() -> std::process::ExitCode {
    hipsan::main()
}
