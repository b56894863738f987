//! What a scale asks for.

#[derive(Clone, Copy)]
pub enum Size {
    To(i64),
    By(i64),
}

impl Size {
    pub fn parse(text: &str) -> Result<Size, String> {
        let number = text
            .trim()
            .parse::<i32>()
            .map_err(|_| format!("should be such as 5, +2 or -1, not '{text}'"))?;
        Ok(if text.trim().starts_with(['+', '-']) {
            Size::By(number.into())
        } else {
            Size::To(number.into())
        })
    }

    pub fn after(self, now: i64) -> i64 {
        match self {
            Size::To(count) => count,
            Size::By(step) => now + step,
        }
    }
}
