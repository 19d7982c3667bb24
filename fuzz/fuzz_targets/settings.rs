//! The files that people edit: a gateway's configuration, a policy's settings and an issuer's
//! register. Every input is read as all three.
#![no_main]
#![allow(dead_code)]

#[path = "../../tools/gateway/src/spelled.rs"]
mod spelled;

#[path = "../../tools/gateway/src/policy.rs"]
mod policy;

#[path = "../../tools/gateway/src/file.rs"]
mod file;

#[path = "../../tools/gateway/src/service"]
mod service {
    pub(crate) mod mqtt {
        mod codec;
        pub(crate) use codec::Version;
    }
}

mod host {
    pub(crate) const MAX_UPLINK: usize = 65_000;
}

/// An accepted policy is valid, and loads the same from what the command prints for it.
fn check_policy(text: &str) {
    let load = |text: &str| policy::Settings::parse(text)?.config(fa_kyber::Config::DEFAULT);
    if let Ok(config) = load(text) {
        assert_eq!(load(&policy::to_toml(&config).unwrap()).unwrap(), config);
    }
}

/// A refusal is one line of the log, and a topic prefix holds no wildcard.
fn check_gateway(text: &str) {
    match file::File::parse(text) {
        Err(error) => assert!(!format!("{error:#}").contains(char::is_control)),
        Ok(file) => {
            assert!(file.version.is_none_or(|it| *it.get_ref() == 1));
            let prefix = file.mqtt.and_then(|mqtt| mqtt.into_inner().prefix);
            assert!(prefix.is_none_or(|it| !it.0.0.contains(['+', '#', '\0'])));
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
    check_policy(text);
    check_gateway(text);
    ca::check(text);
});
