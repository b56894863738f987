//! Rebuilds the binary when a file that it embeds changes.

fn main() {
    for folder in ["tasks", "plans", "hiera", "inventory"] {
        println!("cargo::rerun-if-changed={folder}");
    }
}
