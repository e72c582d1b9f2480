//! Choosing an instruction set at run time.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Token {
    #[cfg(target_arch = "x86_64")]
    Avx512(super::avx512::Avx512Vnni),
    #[cfg(target_arch = "x86_64")]
    AvxVnni(super::avx2::Avx2<true>),
    #[cfg(target_arch = "x86_64")]
    Avx2(super::avx2::Avx2<false>),
    #[cfg(target_arch = "aarch64")]
    I8mm(super::neon::Neon<true>),
    #[cfg(target_arch = "aarch64")]
    Neon(super::neon::Neon<false>),
    Reference(super::reference::Reference),
}

/// An instruction set that this CPU has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isa(pub(crate) Token);

#[derive(Debug, thiserror::Error)]
#[error("{}={wanted} is not an instruction set that this CPU has; unset it or choose from: {offered}", Isa::VARIABLE)]
pub struct IsaError {
    wanted: String,
    offered: String,
}

impl Isa {
    /// The environment variable that forces a set.
    pub const VARIABLE: &str = "WATCHPOST_ISA";
    /// Plain Rust, which the others are tested against.
    pub const REFERENCE: Self = Self(Token::Reference(super::reference::Reference));

    /// Every set that this CPU has, fastest first.
    pub fn available() -> Vec<Self> {
        let tokens = [
            #[cfg(target_arch = "x86_64")]
            super::avx512::Avx512Vnni::detect().map(Token::Avx512),
            #[cfg(target_arch = "x86_64")]
            super::avx2::Avx2::detect().map(Token::AvxVnni),
            #[cfg(target_arch = "x86_64")]
            super::avx2::Avx2::detect().map(Token::Avx2),
            // Apple's cores are not known to multiply faster with it, and pairing up its operands would cost them.
            #[cfg(target_arch = "aarch64")]
            super::neon::Neon::detect().map(Token::I8mm).filter(|_| !cfg!(target_vendor = "apple")),
            #[cfg(target_arch = "aarch64")]
            super::neon::Neon::detect().map(Token::Neon),
            Some(Self::REFERENCE.0),
        ];
        tokens.into_iter().flatten().map(Self).collect()
    }

    /// The set that [`Isa::VARIABLE`] names, or else the fastest.
    pub fn from_env() -> Result<Self, IsaError> {
        let available = Self::available();
        let wanted = std::env::var(Self::VARIABLE).unwrap_or_default();
        let chosen = available.iter().find(|isa| wanted.is_empty() || isa.name().eq_ignore_ascii_case(&wanted));
        chosen.copied().ok_or_else(|| IsaError {
            wanted,
            offered: available.iter().map(|isa| isa.name()).collect::<Vec<_>>().join(", "),
        })
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Token::AvxVnni(_) => "avxvnni",
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Token::I8mm(_) => "i8mm",
            #[cfg(target_arch = "aarch64")]
            Token::Neon(_) => "neon",
            Token::Reference(_) => "reference",
        }
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

/// Compiles `$body` once for each instruction set, with `$simd` bound to its token, and runs the one for `$isa`.
macro_rules! dispatch {
    ($isa:expr, $simd:ident => $body:expr) => {
        dispatch!($isa, $simd => $body; "x86_64": Avx512, "x86_64": AvxVnni, "x86_64": Avx2, "aarch64": I8mm, "aarch64": Neon)
    };
    ($isa:expr, $simd:ident => $body:expr; $($arch:literal: $set:ident),+) => {
        match $isa.0 {
            $(
                #[cfg(target_arch = $arch)]
                $crate::simd::Token::$set($simd) => $crate::simd::Simd::enter($simd, #[inline(always)] || $body),
            )+
            $crate::simd::Token::Reference($simd) => $body,
        }
    };
}
pub(crate) use dispatch;
