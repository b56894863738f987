//! Unguessable bytes, from the kernel.

/// Uses the kernel directly: the crypto library's generator takes milliseconds to start.
pub fn bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the kernel has a random number generator");
    bytes
}

/// `2 * N` hexadecimal digits.
pub fn hex<const N: usize>() -> String {
    hex::encode(bytes::<N>())
}
