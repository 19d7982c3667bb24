/// The parameter sets of FIPS 203, section 8.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum ParameterSet {
    /// ML-KEM-512, category 1.
    MlKem512 = 2,
    /// ML-KEM-768, category 3.
    MlKem768 = 3,
    /// ML-KEM-1024, category 5.
    MlKem1024 = 4,
}

impl ParameterSet {
    /// The bytes of an encapsulation key.
    pub const fn encapsulation_key_len(self) -> usize {
        384 * self as usize + 32
    }

    /// The bytes of an expanded decapsulation key.
    pub const fn expanded_key_len(self) -> usize {
        768 * self as usize + 96
    }

    /// The bytes of a ciphertext.
    pub const fn ciphertext_len(self) -> usize {
        match self {
            Self::MlKem512 => 768,
            Self::MlKem768 => 1088,
            Self::MlKem1024 => 1568,
        }
    }
}
