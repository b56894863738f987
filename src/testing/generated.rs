//! Pages of the manual that tests make from the code.

/// Fails if the file is not `page`. With `UPDATE_DOCS` set, it rewrites the file first.
pub fn compare(file: &str, page: &str) {
    let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, page).unwrap();
    }
    let is_current = std::fs::read_to_string(path).is_ok_and(|text| text == page);
    assert!(
        is_current,
        "{file} is stale: run UPDATE_DOCS=1 cargo test --lib manual"
    );
}
