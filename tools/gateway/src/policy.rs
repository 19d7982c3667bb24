//! A policy's settings in TOML: a file of their own, or the `[policy]` table of a larger one.

use std::fmt::{self, Write};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use fa_kyber::Config;
use jiff::fmt::friendly::SpanParser;
use jiff::{SignedDuration, SpanRelativeTo};
use serde::de::{self, Deserializer};
use serde::{Deserialize, Serialize};

/// The version of this format.
const VERSION: u8 = 1;

/// Each preset, by its name.
pub const PRESETS: [(&str, Config); 3] = [
    ("default", Config::DEFAULT),
    ("battery-sensor", Config::BATTERY_SENSOR),
    ("gateway", Config::GATEWAY),
];

/// A preset and changes to it. Whatever deserialises is a valid policy.
///
/// As a field of a larger configuration it is the `[policy]` table; see `docs/reference/policy.md`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Table")]
pub struct Settings(Table);

impl Settings {
    /// Reads settings that stand under `[policy]`, whatever else the text holds, or at its top.
    pub fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Wrapped {
            policy: Option<Settings>,
        }
        match from_toml::<Wrapped>(text)?.policy {
            Some(settings) => {
                let top: toml::Table = from_toml(text)?;
                let stray = top.keys().find(|key| KEYS.contains(&key.as_str()));
                stray.map_or(Ok(settings), |key| {
                    Err(anyhow!("`{key}` belongs under [policy]"))
                })
            }
            None => from_toml(text),
        }
    }

    /// The preset of this name, unchanged.
    pub fn preset(name: &str) -> Option<Self> {
        let preset = Preset::try_from(name.to_owned()).ok()?;
        Some(Self(Table {
            preset: Some(preset),
            ..Table::default()
        }))
    }

    /// The policy, starting from `usual` if the settings name no preset.
    ///
    /// # Errors
    ///
    /// If the changes do not suit `usual`, though they suit some preset.
    pub fn config(&self, usual: Config) -> Result<Config> {
        let config = self.0.apply(self.0.preset.map_or(usual, |preset| preset.0));
        config.validate().context("bad policy")?;
        Ok(config)
    }
}

/// A warning if the link will replace keys sooner than the policy says.
pub fn shortened(policy: &Config, link: &hybrid_kem::Config) -> Option<String> {
    let longest = link.hard_key_age() / 2;
    (policy.max_age() > longest && !longest.is_zero()).then(|| {
        let [longest, wanted] = [longest, policy.max_age()].map(show_span);
        format!("keys are replaced after {longest}, which is half the hard key age, although the policy's max_age is {wanted}")
    })
}

/// The parser's own report would copy the line, which in a key or password file is the secret.
fn from_toml<T: de::DeserializeOwned>(text: &str) -> Result<T> {
    toml::from_str(text).map_err(|error| {
        let before = error.span().map_or(0, |span| span.start);
        let breaks = text.bytes().take(before).filter(|&byte| byte == b'\n');
        let message = error.message().trim().replace(char::is_control, " ");
        anyhow!("line {}: {message}", 1 + breaks.count())
    })
}

impl TryFrom<Table> for Settings {
    type Error = anyhow::Error;

    fn try_from(table: Table) -> Result<Self> {
        let version = table.version.unwrap_or(VERSION);
        ensure!(
            version == VERSION,
            "policy version {version} is unknown; this program reads {VERSION}"
        );
        let base = table.preset.map_or(Config::DEFAULT, |preset| preset.0);
        let verdict = table.apply(base).validate();
        // With no preset named, the command chooses one, and `config` checks again.
        let suits = |(_, base): &(_, Config)| table.apply(*base).validate().is_ok();
        if table.preset.is_some() || !PRESETS.iter().any(suits) {
            verdict?;
        }
        Ok(Self(table))
    }
}

macro_rules! table {
    ($($name:ident, $set:ident: $type:ty;)*) => {
        #[derive(Clone, Debug, Default, PartialEq, Deserialize)]
        #[serde(deny_unknown_fields, expecting = "a table of policy settings")]
        struct Table {
            version: Option<u8>,
            preset: Option<Preset>,
            $($name: Option<$type>,)*
        }

        const KEYS: &[&str] = &["preset", $(stringify!($name)),*];

        impl Table {
            fn apply(&self, mut config: Config) -> Config {
                $(if let Some(value) = self.$name {
                    config = config.$set(value.into());
                })*
                // A limit set below the preset's lower bound takes that bound down with it.
                if self.min_volume.is_none() {
                    config = config.with_min_volume(config.min_volume().min(config.max_volume()));
                }
                config
            }
        }

        /// Every setting, as a `[policy]` table that loads as the same `config`.
        pub fn to_toml(config: &Config) -> Result<String> {
            let mut text = format!("[policy]\nversion = {VERSION}\n");
            $(
                let mut value = String::new();
                <$type>::from(config.$name()).serialize(toml::ser::ValueSerializer::new(&mut value))?;
                writeln!(text, "{} = {value}", stringify!($name))?;
            )*
            Ok(text)
        }
    };
}

table! {
    max_age, with_max_age: Span;
    stressed_age, with_stressed_age: Span;
    min_volume, with_min_volume: Bytes;
    max_volume, with_max_volume: Bytes;
    base_volume, with_base_volume: f32;
    alpha, with_alpha: f32;
    beta, with_beta: f32;
    gamma, with_gamma: f32;
    capacity, with_capacity: f32;
    sample_interval, with_sample_interval: Span;
    sensitivity, with_sensitivity: f32;
    error_floor, with_error_floor: f32;
    persistence, with_persistence: u8;
    warm_up, with_warm_up: u16;
    min_window, with_min_window: u16;
    max_window, with_max_window: u16;
    recovery, with_recovery: Span;
    relearn, with_relearn: Span;
    recalibration, with_recalibration: Span;
    jitter_percent, with_jitter_percent: u8;
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
struct Preset(Config);

impl TryFrom<String> for Preset {
    type Error = anyhow::Error;

    fn try_from(name: String) -> Result<Self> {
        let wanted = name.trim().to_lowercase().replace('_', "-");
        let found = PRESETS.iter().find(|preset| {
            preset.0 == wanted || wanted == "sensor" && preset.0.ends_with("sensor")
        });
        let names = PRESETS.map(|preset| preset.0).join(", ");
        Ok(Self(
            found
                .with_context(|| format!("no preset {name:?}; choose from: {names}"))?
                .1,
        ))
    }
}

/// A span with its unit, such as `"30m"` or `"1h 30m"`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "toml::Value", into = "String")]
struct Span(Duration);

/// Reads a span with its unit, up to the 49 days that a policy can hold.
pub fn parse_span(text: &str) -> Result<Duration> {
    let span = SpanParser::new().parse_span(text.trim()).ok();
    let span = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok());
    let span = span.and_then(|span| Duration::try_from(span).ok());
    let span =
        span.with_context(|| format!("{text:?} is not a span like \"90s\", \"30m\" or \"4h\""))?;
    ensure!(
        span.as_millis() <= u32::MAX.into(),
        "{text:?} is longer than the limit of 49 days"
    );
    Ok(span)
}

/// A span as [`parse_span`] reads it.
pub fn show_span(span: Duration) -> String {
    format!(
        "{:#}",
        SignedDuration::try_from(span).unwrap_or(SignedDuration::MAX)
    )
}

impl TryFrom<toml::Value> for Span {
    type Error = anyhow::Error;

    fn try_from(value: toml::Value) -> Result<Self> {
        let text = value
            .as_str()
            .context("a span needs quotes and a unit, like \"90s\" or \"30m\"")?;
        parse_span(text).map(Self)
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        show_span(span.0)
    }
}

impl From<Duration> for Span {
    fn from(span: Duration) -> Self {
        Self(span)
    }
}

impl From<Span> for Duration {
    fn from(span: Span) -> Self {
        span.0
    }
}

/// A number of bytes, which people also write as `1e9`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
struct Bytes(u64);

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Whole;
        impl de::Visitor<'_> for Whole {
            type Value = Bytes;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a whole number of bytes, like 1_000_000 or 1e6")
            }

            fn visit_i64<E: de::Error>(self, bytes: i64) -> Result<Bytes, E> {
                let refuse = |_| E::invalid_value(de::Unexpected::Signed(bytes), &self);
                bytes.try_into().map(Bytes).map_err(refuse)
            }

            fn visit_f64<E: de::Error>(self, bytes: f64) -> Result<Bytes, E> {
                if bytes.fract() != 0.0 || !(0.0..i64::MAX as f64).contains(&bytes) {
                    return Err(E::invalid_value(de::Unexpected::Float(bytes), &self));
                }
                Ok(Bytes(bytes as u64))
            }
        }
        deserializer.deserialize_any(Whole)
    }
}

impl From<u64> for Bytes {
    fn from(bytes: u64) -> Self {
        Self(bytes)
    }
}

impl From<Bytes> for u64 {
    fn from(bytes: Bytes) -> Self {
        bytes.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(text: &str) -> Result<Config> {
        Settings::parse(text)?.config(Config::DEFAULT)
    }

    #[test]
    fn what_is_printed_loads_as_the_same_policy() {
        for (name, preset) in PRESETS {
            assert_eq!(load(&format!("preset = '{name}'")).unwrap(), preset);
            let config = preset
                .with_recovery(std::time::Duration::from_millis(128_571))
                .with_alpha(1.234_568e-3);
            assert_eq!(load(&to_toml(&config).unwrap()).unwrap(), config);
        }
    }

    #[test]
    fn settings_load_alone_or_as_a_table_of_a_larger_file() {
        let body = "max_age = '1 day'\nmax_volume = 1e11\nalpha = 3\n";
        let day = Duration::from_secs(86_400);
        let wanted = |base: Config| {
            base.with_max_age(day)
                .with_max_volume(100_000_000_000)
                .with_alpha(3.0)
        };
        assert_eq!(load(body).unwrap(), wanted(Config::DEFAULT));
        let gateway = Settings::parse(&format!("bind = 'x'\n[policy]\n{body}")).unwrap();
        assert_eq!(
            gateway.config(Config::GATEWAY).unwrap(),
            wanted(Config::GATEWAY)
        );
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, message) in [
            ("[policy]\nmax_aeg = '1h'", "unknown field `max_aeg`"),
            ("[policy]\n\nmax_age = 30", "line 3"),
            ("max_age = '30'", "not a span like"),
            ("max_age = '-1h'", "not a span like"),
            ("max_age = '50d'", "49 days"),
            (
                "max_age = '1h'\n[policy]",
                "`max_age` belongs under [policy]",
            ),
            ("gamma = 2", "gamma must be"),
            ("alpha = nan", "alpha must be"),
            ("max_volume = -1", "whole number of bytes"),
            (
                "max_volume = 1e7\nmin_volume = 1e8",
                "min_volume must be at most max_volume",
            ),
            ("preset = 'fast'", "choose from: default"),
            ("version = 2", "version 2"),
        ] {
            let error = format!("{:#}", load(text).unwrap_err());
            assert!(error.contains(message), "{text}: {error}");
        }
    }
}
