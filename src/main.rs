fn main() -> std::process::ExitCode {
    keelbolt::run(std::env::args_os())
}
