//! The `[mqtt]` table, checked and with its files read.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use rustls::crypto::aws_lc_rs::{default_provider, kx_group};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use zeroize::Zeroizing;

use super::codec::Version;
use crate::file::{self, Scheme};
use crate::host;
use crate::keyfile::{self, Access};

/// A broker, and who the gateway is to it.
#[derive(Clone)]
pub(crate) struct Broker {
    pub(super) host: String,
    pub(super) port: u16,
    pub(super) tls: Option<(Arc<ClientConfig>, ServerName<'static>)>,
    pub(super) login: Option<(String, Zeroizing<String>)>,
    pub(super) version: Option<Version>,
    /// The gateway's name, which is also its client id.
    pub(super) name: String,
    pub(crate) prefix: String,
    /// Whether plain records and statuses go at QoS 1.
    pub(super) confirms_plain: bool,
    pub(super) has_mailbox: bool,
}

impl Broker {
    /// Files are read from `folder`.
    pub(crate) fn load(
        table: &file::Mqtt,
        folder: &Path,
        name: &str,
        has_mailbox: bool,
    ) -> Result<Self> {
        let file::Address { scheme, host, port } = table.broker.0.clone();
        ensure!(
            table.qos.is_none_or(|qos| qos <= 1),
            "[mqtt] takes a `qos` of 0 or 1"
        );
        let has_password = table.password_file.is_some();
        ensure!(
            !has_password || table.username.is_some(),
            "[mqtt] has a `password_file` but no `username`"
        );
        ensure!(
            !has_password || scheme.is_some() || host::is_loopback(&host),
            "the password would cross the network in clear. Write `broker` as mqtts://{host} for \
             TLS, or as mqtt://{host}:{port} if the network is trusted"
        );
        let tls_files = [&table.ca_file, &table.cert_file, &table.key_file];
        ensure!(
            scheme == Some(Scheme::Tls) || tls_files.iter().all(|file| file.is_none()),
            "`ca_file`, `cert_file` and `key_file` need a `broker` that begins with mqtts://"
        );
        let special = |c: char| c.is_control() || "+#/".contains(c);
        ensure!(
            (1..=200).contains(&name.len()) && !name.contains(special),
            "a `client_id` is 1 to 200 bytes, without +, # or /"
        );
        // An error leaves out the file's name, which may be the password itself.
        let password = table.password_file.as_ref().map(|name| {
            let text = keyfile::read_text(&folder.join(name), Access::Secret);
            text.map_err(|error| anyhow!("cannot read `password_file`: {}", error.root_cause()))
        });
        let password = password.transpose()?.unwrap_or_default();
        let password = password.lines().next().unwrap_or_default().to_owned();
        let tls = (scheme == Some(Scheme::Tls)).then(|| {
            let server =
                ServerName::try_from(host.clone()).context("`broker` has no valid name")?;
            anyhow::Ok((Arc::new(tls_config(table, folder)?), server))
        });
        Ok(Self {
            tls: tls.transpose()?,
            host,
            port,
            login: table.username.clone().zip(Some(password.into())),
            version: table.version.map(|it| it.0),
            name: name.into(),
            prefix: (table.prefix.as_ref())
                .map_or("pqlink", |it| &it.0.0)
                .into(),
            confirms_plain: table.qos != Some(0),
            has_mailbox,
        })
    }

    pub(super) fn downlink_filter(&self) -> String {
        format!("{}/+/downlink", self.prefix)
    }
}

fn tls_config(table: &file::Mqtt, folder: &Path) -> Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    match &table.ca_file {
        Some(file) => {
            for certificate in certificates(&folder.join(file))? {
                roots.add(certificate).context("cannot use `ca_file`")?;
            }
        }
        None => _ = roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs),
    }
    ensure!(
        !roots.is_empty(),
        "the system has no root certificates; give a `ca_file`"
    );
    let mut provider = default_provider();
    let hybrid = kx_group::X25519MLKEM768.name();
    provider
        .kx_groups
        .sort_by_key(|group| group.name() != hybrid);
    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    let (Some(chain), Some(key)) = (&table.cert_file, &table.key_file) else {
        let neither = table.cert_file.is_none() && table.key_file.is_none();
        ensure!(neither, "`cert_file` and `key_file` go together");
        return Ok(builder.with_no_client_auth());
    };
    let key = keyfile::read_text(&folder.join(key), Access::Secret)?;
    // The parser's error may quote the file.
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).ok();
    let key = key.context("`key_file` holds no unencrypted private key in PEM")?;
    (builder.with_client_auth_cert(certificates(&folder.join(chain))?, key))
        .context("cannot use `cert_file` with `key_file`")
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let text = keyfile::read_text(path, Access::Public)?;
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(text.as_bytes()).collect();
    (all.ok().filter(|all| !all.is_empty())).with_context(|| {
        format!(
            "{} holds no certificate in PEM, or a damaged one",
            path.display()
        )
    })
}
