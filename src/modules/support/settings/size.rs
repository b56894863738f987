//! The size that a scaling asks for.

#[derive(Clone, Copy)]
pub enum Size {
    /// A count, such as `5`.
    To(i64),
    /// A change to the count, such as `+2` or `-1`.
    By(i64),
}

impl Size {
    pub fn parse(text: &str) -> Result<Size, String> {
        let trimmed = text.trim();
        let Ok(number) = trimmed.parse::<i32>() else {
            return Err(format!("should be such as 5, +2 or -1, not '{text}'"));
        };
        if trimmed.starts_with(['+', '-']) {
            Ok(Size::By(number.into()))
        } else {
            Ok(Size::To(number.into()))
        }
    }

    /// The count after the scaling, given the count now.
    pub fn after(self, now: i64) -> i64 {
        match self {
            Size::To(count) => count,
            Size::By(step) => now + step,
        }
    }
}
