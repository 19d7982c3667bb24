//! The parameter sets (FIPS 204, Table 1). They are run-time values, so that a device that checks
//! credentials under one set and updates under another has one copy of the code.

/// The bytes of a polynomial of t₁, at 10 bits a coefficient.
pub(super) const T1_LEN: usize = 320;
/// The longest commitment c̃.
pub(super) const MAX_COMMITMENT_LEN: usize = 64;

pub(super) struct Parameters {
    /// k
    pub(super) rows: usize,
    /// ℓ
    pub(super) columns: usize,
    /// τ, the challenge's nonzero coefficients.
    pub(super) tau: usize,
    /// ω, the most ones in a hint.
    pub(super) omega: usize,
    /// λ / 4
    pub(super) commitment_len: usize,
    /// β
    beta: i32,
    pub(super) ranges: Ranges,
}

/// The two pairs of γ₁ and γ₂, which fix the widths of z and of w₁.
#[derive(Clone, Copy)]
pub(super) enum Ranges {
    /// 2¹⁷ and (q − 1) / 88.
    Narrow,
    /// 2¹⁹ and (q − 1) / 32.
    Wide,
}

pub(super) const ML_DSA_44: Parameters = Parameters {
    rows: 4,
    columns: 4,
    tau: 39,
    omega: 80,
    commitment_len: 32,
    beta: 78,
    ranges: Ranges::Narrow,
};

pub(super) const ML_DSA_65: Parameters = Parameters {
    rows: 6,
    columns: 5,
    tau: 49,
    omega: 55,
    commitment_len: 48,
    beta: 196,
    ranges: Ranges::Wide,
};

pub(super) const ML_DSA_87: Parameters = Parameters {
    rows: 8,
    columns: 7,
    tau: 60,
    omega: 75,
    commitment_len: 64,
    beta: 120,
    ranges: Ranges::Wide,
};

impl Ranges {
    pub(super) const fn gamma1(self) -> i32 {
        match self {
            Self::Narrow => 1 << 17,
            Self::Wide => 1 << 19,
        }
    }

    /// The bytes of a polynomial of z.
    pub(super) const fn response_len(self) -> usize {
        32 * (self.gamma1().ilog2() as usize + 1)
    }
}

impl Parameters {
    /// What the norm of z must stay below.
    pub(super) const fn norm_bound(&self) -> i32 {
        self.ranges.gamma1() - self.beta
    }

    pub(super) const fn public_key_len(&self) -> usize {
        32 + self.rows * T1_LEN
    }

    pub(super) const fn signature_len(&self) -> usize {
        self.commitment_len + self.columns * self.ranges.response_len() + self.omega + self.rows
    }
}
