//! Reads a configuration and the files that it names, and checks them.

use std::collections::{BTreeMap, HashMap};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use fa_kyber::Policy;
use hybrid_kem::fleet::{Credential, RevocationList, Role};
use hybrid_kem::{Config, KeySet, Medium, Pattern, Root, StaticKey};
use sha2::{Digest, Sha256};
use toml::Spanned;

use super::{Issuer, Keys, Listed, Port, Settings};
use crate::file::{self, File, Name, Span, Word};
use crate::host::{Endpoint, MAX_UPLINK, Provider, unix_time};
use crate::keyfile;
use crate::service::mqtt::Broker;
use crate::store::Location;
use crate::upkeep::Catalogue;

/// Room for 100,000 listed peers.
const MAX_MIB: u64 = 32;

/// What loading keeps on the side.
#[derive(Default)]
struct Loader {
    /// Each setting is tried here first, so that the live endpoint is given nothing that it refuses.
    trial: Endpoint,
    /// Many pinned peers share one key, which takes a KEM operation to derive.
    keys: HashMap<PathBuf, Arc<StaticKey<Provider>>>,
}

impl Settings {
    /// Reads the file at `path` and every file that it names. An error names the line at fault.
    pub fn load(path: &Path) -> Result<Self> {
        let load = || {
            let (text, file) = read_file(path)?;
            let client_id = file
                .mqtt
                .as_ref()
                .and_then(|it| it.get_ref().client_id.clone());
            let mut settings = Self {
                ports: Vec::new(),
                policy: fa_kyber::Config::GATEWAY,
                path: path.to_owned(),
                name: client_id.map_or_else(|| default_name(path), Ok)?,
                store: store_in(path, &text, &file)?,
                broker: None,
                catalogue: Arc::default(),
                issuers: BTreeMap::new(),
                fleet: Vec::new(),
                peers: BTreeMap::new(),
                text,
                file,
            };
            settings.load_service()?;
            let mut loader = Loader::default();
            settings.load_ports(&mut loader)?;
            settings.load_issuers(&mut loader)?;
            settings.load_fleet(&mut loader)?;
            settings.load_peers(&mut loader)?;
            settings.catalogue = settings.load_catalogue()?.into();
            anyhow::Ok(settings)
        };
        load().with_context(|| path.display().to_string())
    }

    /// Where the configuration at `path` keeps its store.
    pub(crate) fn store_of(path: &Path) -> Result<Location> {
        let store = read_file(path).and_then(|(text, file)| store_in(path, &text, &file));
        store.with_context(|| path.display().to_string())
    }

    /// A file's name is read from the configuration's folder.
    fn path(&self, name: &Path) -> PathBuf {
        folder(&self.path).join(name)
    }

    fn read<T>(&self, name: &Name, read: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        self.at(name, |name| read(&self.path(name)))
    }

    fn load_service(&mut self) -> Result<()> {
        let mailbox = self.file.mailbox;
        ensure!(
            mailbox.max_size <= MAX_UPLINK,
            "[mailbox] takes a `max_size` of at most {MAX_UPLINK}"
        );
        ensure!(
            mailbox.expiry <= mailbox.max_expiry,
            "[mailbox] has an `expiry` above its `max_expiry`"
        );
        match (&self.file.udp, &self.file.mqtt) {
            (None, None) => bail!("there is no [udp] or [mqtt] table to say where the data goes"),
            (Some(_), Some(mqtt)) => self.at(mqtt, |_| bail!("give [udp] or [mqtt], not both")),
            (Some(udp), None) => self.at(udp, |udp| {
                let (service, bind) = (udp.service.0.0, udp.bind.map(|bind| bind.0.0));
                ensure!(
                    bind.map_or(service.ip().is_loopback(), |it| it.is_ipv4()
                        == service.is_ipv4()),
                    "[udp] needs a `bind` address from which {service} can be reached"
                );
                ensure!(
                    !udp.transparent || bind.is_none_or(|it| it.port() == 0),
                    "with `transparent`, each device has a port of its own, so that of `bind` is 0"
                );
                ensure!(
                    !udp.messages || (mailbox.enabled && !udp.transparent),
                    "`messages` needs the mailbox, and the header that `transparent` leaves out"
                );
                Ok(())
            }),
            (None, Some(mqtt)) => {
                let load =
                    |it: &_| Broker::load(it, folder(&self.path), &self.name, mailbox.enabled);
                self.broker = Some(self.at(mqtt, load)?);
                Ok(())
            }
        }
    }

    fn load_ports(&mut self, loader: &mut Loader) -> Result<()> {
        let file = &self.file;
        let first = file.bind.is_some() || file.medium.is_some() || file.port.is_empty();
        let first = first.then_some((file.bind.as_ref(), &file.medium));
        let others = file
            .port
            .iter()
            .map(|port| (Some(&port.bind), &port.medium));
        for (bind, medium) in first.into_iter().chain(others) {
            let bind = bind.map_or((Ipv4Addr::LOCALHOST, 4433).into(), |it| it.get_ref().0.0);
            let medium = medium.as_ref().map(|it| it.get_ref().0).unwrap_or_default();
            let config = self.config(medium, loader)?;
            self.ports.push(Port {
                bind,
                medium,
                config,
            });
        }
        if let Some(policy) = &self.file.policy {
            self.policy = self.at(policy, |policy| policy.config(self.policy))?;
            for port in &self.ports {
                if let Some(warning) = crate::policy::shortened(&self.policy, &port.config) {
                    tracing::warn!("{warning}; raise `hard_key_age` here and on the devices");
                }
            }
        }
        Ok(())
    }

    /// What the file does not set follows from the medium.
    fn config(&self, medium: Medium, loader: &mut Loader) -> Result<Config> {
        let file = &self.file;
        let config = Config::new(file.id.get_ref().0).with_medium(medium);
        let mut config = config.with_roaming(file.roaming.unwrap_or(true));
        if let Some(mtu) = &file.mtu {
            config = self.at(mtu, |&mtu| {
                let usable = hybrid_kem::MIN_MTU..=65_507;
                ensure!(usable.contains(&mtu), "`mtu` is 64 to 65507");
                Ok(config.with_mtu(mtu))
            })?;
        }
        loader.trial.configure(config)?;
        let mut set = |word: &Option<Word<Span>>, change: fn(Config, Duration) -> Config| {
            let Some(word) = word else { return Ok(()) };
            config = change(config, word.get_ref().0.0);
            self.at(word, |_| Ok(loader.trial.configure(config)?))
        };
        set(&file.retry_interval, Config::with_retry_interval)?;
        set(&file.idle_probe, Config::with_idle_probe)?;
        set(&file.hard_key_age, Config::with_hard_key_age)?;
        set(&file.soft_key_age, |it, soft| {
            it.with_key_age(soft, it.hard_key_age())
        })?;
        set(&file.session_age, Config::with_session_age)?;
        Ok(config)
    }

    fn load_issuers(&mut self, loader: &mut Loader) -> Result<()> {
        for issuer in &self.file.issuer {
            let (id, key) = self.read(&issuer.public_key, |path| {
                let key: Arc<[u8]> = keyfile::read_issuer_key(path)?.into();
                let id = loader.trial.trust_issuer(key.clone())?;
                ensure!(
                    !self.issuers.contains_key(&id),
                    "issuer {id} is listed twice"
                );
                Ok((id, key))
            })?;
            let list = self.read(&issuer.revocations, |path| {
                let list: Arc<[u8]> = keyfile::read_signed(path)?.into();
                let checked = RevocationList::parse(&list)
                    .and_then(|list| list.verify(loader.trial.provider_mut(), &key));
                checked.with_context(|| format!("cannot use {}", path.display()))?;
                Ok(Spanned::new(issuer.revocations.span(), list))
            })?;
            self.issuers.insert(id, Issuer { key, list });
        }
        Ok(())
    }

    fn load_catalogue(&self) -> Result<Catalogue> {
        let mut catalogue = Catalogue::default();
        for folder in self.file.issuer.iter().flat_map(|it| &it.credentials) {
            self.read(folder, |folder| catalogue.add_credentials(folder))?;
        }
        if let Some(table) = &self.file.updates {
            self.at(table, |it| {
                catalogue.add_updates(&self.path(&it.folder), it)
            })?;
        }
        Ok(catalogue)
    }

    fn static_key(&self, name: &Name, loader: &mut Loader) -> Result<Arc<StaticKey<Provider>>> {
        if let Some(key) = loader.keys.get(name.get_ref()) {
            return Ok(key.clone());
        }
        let provider = loader.trial.provider_mut();
        let key = Arc::new(self.read(name, |path| keyfile::read_static_key(path, provider))?);
        loader.keys.insert(name.get_ref().clone(), key.clone());
        Ok(key)
    }

    fn root(&self, name: &Name, private: bool) -> Result<Root> {
        let make = if private { Root::private } else { Root::shared };
        self.read(name, |path| Ok(make(&*keyfile::read_root(path)?)?))
    }

    fn load_fleet(&mut self, loader: &mut Loader) -> Result<()> {
        for fleet in &self.file.fleet {
            let root = self.root(&fleet.root_file, false)?;
            let key = self.static_key(&fleet.key, loader)?;
            let credential = self.read(&fleet.credential, |path| {
                let bytes = keyfile::read_signed(path)?;
                let checked = self.check_credential(&bytes, key.public_key());
                checked.with_context(|| format!("cannot use {}", path.display()))?;
                Ok(bytes)
            })?;
            self.fleet = self.at(&fleet.suite, |suite| {
                ensure!(
                    !self.issuers.is_empty(),
                    "[[fleet]] needs an [[issuer]] to trust"
                );
                let keys = KeySet::fleet(suite.0, &root, key, credential, None)?;
                let all = [&self.fleet[..], &[keys]].concat();
                loader
                    .trial
                    .accept_fleet(all.clone(), Policy::new(self.policy))?;
                Ok(all)
            })?;
        }
        Ok(())
    }

    /// Finds what every device would refuse. Expiry and revocation only draw a warning, since they
    /// must not keep a new list, or another key set, from being loaded.
    fn check_credential(&self, bytes: &[u8], public_key: &[u8]) -> Result<()> {
        let credential = Credential::parse(bytes)?;
        let (claims, own) = (credential.claims(), self.file.id.get_ref().0);
        ensure!(claims.id() == own, "it is for {}, not {own}", claims.id());
        ensure!(
            claims.role().permits(Role::RESPONDER),
            "it was not issued with --role gateway"
        );
        let mut stale = claims.not_after().is_some_and(|last| unix_time() > last);
        // Only the devices need to trust the gateway's own issuer.
        if let Some(issuer) = self.issuers.get(&credential.issuer()) {
            credential.verify(&mut Provider::default(), &issuer.key, public_key)?;
            let list = RevocationList::parse(issuer.list.get_ref())?;
            stale |=
                list.denies_serial(claims.serial()) || claims.generation() < list.min_generation();
        }
        if stale {
            tracing::warn!(
                serial = claims.serial(),
                "the gateway's own credential is expired or revoked"
            );
        }
        Ok(())
    }

    fn peer_keys(&self, peer: &file::Peer, loader: &mut Loader) -> Result<Keys> {
        let files = (&peer.psk_file, &peer.root_file, &peer.key, &peer.peer_key);
        let keys = match (peer.suite.get_ref().0, files) {
            (suite, (Some(psk), None, None, None)) if suite.pattern() == Pattern::Psk => {
                KeySet::psk(suite, &self.root(psk, true)?)
            }
            (suite, (None, Some(root), Some(key), Some(peer_key)))
                if suite.pattern() == Pattern::Pinned =>
            {
                let (root, key) = (
                    self.root(root, peer.private_root)?,
                    self.static_key(key, loader)?,
                );
                KeySet::pinned(
                    suite,
                    &root,
                    key,
                    self.read(peer_key, keyfile::read_public_key)?.1,
                )
            }
            _ => {
                return self.at(&peer.suite, |_| {
                    bail!(
                        "a [[peer]] has a psk suite and `psk_file`, or a pinned suite and \
                         `root_file`, `key` and `peer_key`; fleet suites go under [[fleet]]"
                    )
                });
            }
        };
        self.at(&peer.suite, |_| Ok(keys?))
    }

    fn load_peers(&mut self, loader: &mut Loader) -> Result<()> {
        for peer in &self.file.peer {
            let (id, recovery) = (peer.id.get_ref().0, peer.recovery);
            let mut keys = vec![self.peer_keys(peer, loader)?];
            self.at(&peer.id, |_| {
                if let Some(earlier) = self.peers.get(&id) {
                    ensure!(
                        earlier.recovery == recovery,
                        "{id} is listed with and without `recovery`"
                    );
                    keys = [&earlier.keys[..], &keys].concat();
                }
                Ok(loader.trial.set_peer(self.peer(id), keys.clone())?)
            })?;
            self.peers.insert(id, Listed { keys, recovery });
        }
        ensure!(
            !self.peers.is_empty() || !self.fleet.is_empty(),
            "there is no [[fleet]] or [[peer]], so nobody could connect"
        );
        self.file.max_peers.iter().try_for_each(|most| {
            self.at(most, |most| {
                ensure!(
                    self.peers.len() <= most.get() as usize,
                    "more peers are listed than this"
                );
                Ok(())
            })
        })
    }
}

fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

fn read_file(path: &Path) -> Result<(String, File)> {
    let text = crate::settings_text::read(std::fs::File::open(path)?, MAX_MIB)?;
    File::parse(&text).map(|file| (text, file))
}

fn store_in(path: &Path, text: &str, file: &File) -> Result<Location> {
    let setting = file.store.as_ref();
    let store = Location::of(
        setting.map(|it| it.get_ref().as_str()),
        folder(path),
        file.id.get_ref().0,
    );
    store.with_context(|| file::line(text, setting.map_or(0..0, Spanned::span)))
}

/// The same after a restart, and another on another host or for another configuration.
fn default_name(path: &Path) -> Result<String> {
    let folder = std::path::absolute(path)?
        .with_file_name("")
        .canonicalize()?;
    let hash = Sha256::new_with_prefix(gethostname::gethostname().as_encoded_bytes()).chain_update(
        folder
            .join(path.file_name().unwrap_or_default())
            .as_os_str()
            .as_encoded_bytes(),
    );
    Ok(format!(
        "pqlink{:x}",
        base16ct::HexDisplay(&hash.finalize()[..8])
    ))
}
