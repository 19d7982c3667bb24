//! The files that people edit: a gateway's configuration, a policy's settings and an issuer's
//! register. Every input is read as all three.
#![no_main]
#![allow(dead_code)]

#[path = "../../tools/pqlink/src/spelled.rs"]
mod spelled;

#[path = "../../tools/pqlink/src/policy"]
mod policy {
    mod settings;
    pub(crate) use settings::{Settings, parse_span};

    /// An accepted policy is valid, and loads the same from what the command prints for it.
    pub(crate) fn check(text: &str) {
        let usual = fa_kyber::Config::DEFAULT;
        let Ok(config) = Settings::parse(text).and_then(|it| it.config(usual)) else {
            return;
        };
        let printed = settings::to_toml(&config).unwrap();
        let again = Settings::parse(&printed).unwrap().config(usual).unwrap();
        assert_eq!(again, config);
    }
}

#[path = "../../tools/pqlink/src/gateway"]
mod gateway {
    mod file;

    /// A refusal is one line of the log, and a topic prefix holds no wildcard.
    pub(crate) fn check(text: &str) {
        match file::File::parse(text) {
            Err(error) => assert!(!format!("{error:#}").contains(char::is_control)),
            Ok(file) => {
                assert!(file.version.is_none_or(|it| *it.get_ref() == 1));
                let prefix = file.mqtt.and_then(|mqtt| mqtt.into_inner().prefix);
                assert!(prefix.is_none_or(|it| !it.0.0.contains(['+', '#', '\0'])));
            }
        }
    }
}

#[path = "../../tools/pqlink/src/ca"]
mod ca {
    mod batch;
    mod register;

    /// Saving a register that was read loses nothing.
    pub(crate) fn check(text: &str) {
        let read = serde_json::from_str::<register::Register>;
        let Ok(register) = read(text) else { return };
        let saved = serde_json::to_string(&register).unwrap();
        let again = serde_json::from_str::<register::Register>(&saved).unwrap();
        assert_eq!(serde_json::to_string(&again).unwrap(), saved);
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    policy::check(text);
    gateway::check(text);
    ca::check(text);
});
