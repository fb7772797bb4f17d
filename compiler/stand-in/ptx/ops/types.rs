//! Choosing a Rust type by an instruction's type.

/// Evaluates `$body` with `$alias` as the Rust type that the table gives for `$kind`.
macro_rules! by_type {
    ($kind:expr, $alias:ident in [$($name:ident: $rust:ty),*] => $body:expr) => {
        match $kind {
            $($crate::ptx::read::syntax::Type::$name => { type $alias = $rust; $body })*
            _ => None,
        }
    };
}
pub(super) use by_type;

/// The same for the integer types that arithmetic has.
macro_rules! by_integer {
    ($kind:expr, $alias:ident => $body:expr) => {
        $crate::ptx::ops::types::by_type!(
            $kind, $alias in [U16: u16, S16: i16, U32: u32, S32: i32, U64: u64, S64: i64] => $body
        )
    };
}
pub(super) use by_integer;

/// The same for those of 32 and 64 bits.
macro_rules! by_word {
    ($kind:expr, $alias:ident => $body:expr) => {
        $crate::ptx::ops::types::by_type!($kind, $alias in [U32: u32, S32: i32, U64: u64, S64: i64] => $body)
    };
}
pub(super) use by_word;
