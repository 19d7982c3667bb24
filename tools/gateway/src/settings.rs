//! A configuration with its keys read and everything checked, and how it is put in force.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use fa_kyber::Policy;
use hybrid_kem::fleet::{Credential, IssuerId, RevocationList, Role};
use hybrid_kem::{
    Config, ConfigError, Instant, KeySet, Medium, NodeId, Pattern, Peer, Root, StaticKey,
};
use sha2::{Digest, Sha256};
use toml::Spanned;

use crate::file::{self, File, Name, Span, Word};
use crate::host::{Endpoint, MAX_PEERS, MAX_UPLINK, Provider, unix_time};
use crate::keyfile;
use crate::service::mqtt::Broker;
use crate::store::{Location, Member, Topic};
use crate::upkeep::Catalogue;

type Keys = KeySet<'static, Provider>;

/// Room for 100,000 listed peers.
const MAX_MIB: u64 = 32;

/// A gateway's configuration, with its keys read and everything checked.
pub struct Settings {
    text: String,
    pub(crate) path: PathBuf,
    pub(crate) file: File,
    /// What the gateway is called in the store and at the broker.
    pub(crate) name: String,
    pub(crate) store: Location,
    pub(crate) broker: Option<Broker>,
    pub(crate) catalogue: Arc<Catalogue>,
    pub(crate) ports: Vec<Port>,
    policy: fa_kyber::Config,
    issuers: BTreeMap<IssuerId, Issuer>,
    fleet: Vec<Keys>,
    peers: BTreeMap<NodeId, Listed>,
}

pub(crate) struct Port {
    pub(crate) bind: SocketAddr,
    medium: Medium,
    config: Config,
}

struct Issuer {
    key: Arc<[u8]>,
    list: Spanned<Arc<[u8]>>,
}

struct Listed {
    keys: Vec<Keys>,
    recovery: bool,
}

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

    pub(crate) fn member(&self) -> Member {
        Member {
            name: self.name.clone(),
            service: (self.broker.as_ref())
                .map_or("udp".into(), |it| format!("mqtt:{}", it.prefix)),
            needs_lease: self.broker.is_some(),
            limits: self.file.mailbox,
        }
    }

    /// The revocation lists in the issuers' files.
    pub(crate) fn lists(&self) -> impl Iterator<Item = &Arc<[u8]>> {
        self.issuers.values().map(|issuer| issuer.list.get_ref())
    }

    fn max_peers(&self) -> u32 {
        let most = self.file.max_peers.as_ref();
        most.map_or(MAX_PEERS, |most| most.get_ref().get())
    }

    /// By default, every core but the one that carries the records.
    pub(crate) fn workers(&self) -> NonZeroUsize {
        let spare = std::thread::available_parallelism().map_or(0, |cores| cores.get() - 1);
        self.file
            .workers
            .or(NonZeroUsize::new(spare))
            .unwrap_or(NonZeroUsize::MIN)
    }

    pub(crate) fn topic_of_data(&self, id: NodeId) -> Topic {
        match self.peers.get(&id) {
            Some(peer) if peer.recovery => Topic::Recovery,
            _ => Topic::Uplink,
        }
    }

    /// A file's name is read from the configuration's folder.
    fn path(&self, name: &Path) -> PathBuf {
        folder(&self.path).join(name)
    }

    /// Blames the line of `value` for an error in `check`.
    fn at<T, U>(&self, value: &Spanned<T>, check: impl FnOnce(&T) -> Result<U>) -> Result<U> {
        check(value.get_ref()).with_context(|| file::line(&self.text, value.span()))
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

    fn peer(&self, id: NodeId) -> Peer<Policy> {
        Peer::accept(id).with_policy(self.policy_for(id))
    }

    fn policy_for(&self, id: NodeId) -> Policy {
        Policy::new(self.policy).with_seed(id.into())
    }

    /// Whether these settings can follow `old` in a running gateway, which has this endpoint.
    pub(crate) fn check_reload(&self, old: &Self, endpoint: &mut Endpoint) -> Result<()> {
        self.unchanged("id", Some(&self.file.id), Some(&old.file.id))?;
        self.unchanged("bind", self.file.bind.as_ref(), old.file.bind.as_ref())?;
        let paths = |it: &Self| Vec::from_iter(it.ports.iter().map(|it| (it.bind, it.medium)));
        let same = paths(self) == paths(old);
        ensure!(same, "changing a port or its medium takes a restart");
        self.unchanged(
            "metrics",
            self.file.metrics.as_ref(),
            old.file.metrics.as_ref(),
        )?;
        ensure!(self.store == old.store, "changing `store` takes a restart");
        ensure!(
            self.file.mailbox == old.file.mailbox,
            "changing [mailbox] takes a restart"
        );
        self.unchanged("[udp]", self.file.udp.as_ref(), old.file.udp.as_ref())?;
        self.unchanged("[mqtt]", self.file.mqtt.as_ref(), old.file.mqtt.as_ref())?;
        // An issuer's list goes with it, which must not let a revoked recovery id back in.
        let (before, after) = (old.denied_ids(), self.denied_ids());
        for peer in &self.file.peer {
            self.at(&peer.id, |id| {
                let pardoned = before.contains(&id.0) && !after.contains(&id.0);
                ensure!(
                    !pardoned,
                    "{} is revoked, and no list says so any more; remove it",
                    id.0
                );
                Ok(())
            })?;
        }
        for (id, issuer) in &self.issuers {
            // A file that has not changed may be behind a list from the store.
            if old
                .issuers
                .get(id)
                .is_none_or(|old| old.list == issuer.list)
            {
                continue;
            }
            self.at(&issuer.list, |list| {
                let new = RevocationList::parse(list)?.version();
                let old = endpoint.revocations(*id).map_or(0, |it| it.version());
                endpoint
                    .check_revocations(list)
                    .map_err(|error| match new > old {
                        true => anyhow!("cannot use the revocation list: {error}"),
                        false => anyhow!(
                            "the revocation list is version {new}, but version {old} is in force"
                        ),
                    })
            })?;
        }
        Ok(())
    }

    fn denied_ids(&self) -> BTreeSet<NodeId> {
        self.lists()
            .flat_map(|list| RevocationList::parse(list))
            .flat_map(|list| list.ids())
            .collect()
    }

    fn unchanged<T: PartialEq>(
        &self,
        name: &str,
        new: Option<&Spanned<T>>,
        old: Option<&Spanned<T>>,
    ) -> Result<()> {
        match new {
            _ if new == old => Ok(()),
            Some(new) => self.at(new, |_| bail!("changing {name} takes a restart")),
            None => bail!("removing {name} takes a restart"),
        }
    }

    /// Gives the endpoint the issuers, each with the newest of its lists: the one in force, a `stored`
    /// one or the one in its file.
    pub(crate) fn trust(&self, endpoint: &mut Endpoint, stored: &[Arc<[u8]>]) -> Result<()> {
        for (&id, issuer) in &self.issuers {
            endpoint.trust_issuer(issuer.key.clone())?;
            let is_theirs =
                |it: &&Arc<[u8]>| RevocationList::parse(it).is_ok_and(|it| it.issuer() == id);
            if let Some(list) = stored.iter().find(is_theirs) {
                let loaded = endpoint.load_revocations(list.clone());
                loaded.with_context(|| format!("cannot use the stored list of issuer {id}"))?;
            }
            match endpoint.load_revocations(issuer.list.get_ref().clone()) {
                Err(error) if endpoint.revocations(id).is_some() && !stored.is_empty() => {
                    tracing::warn!(
                        issuer = %id,
                        "the store's revocation list stays in force, in place of the file's: {error}"
                    )
                }
                Err(_) if endpoint.revocations(id).is_some() => {}
                loaded => loaded?,
            }
        }
        Ok(())
    }

    /// Ends only the links whose keys are gone or revoked. The others keep their sessions and,
    /// unless the policy's settings have changed, what their policies have learnt.
    pub(crate) fn apply(
        &self,
        port: usize,
        endpoint: &mut Endpoint,
        now: Instant,
        old: Option<&Self>,
    ) -> Result<()> {
        let config = self.ports[port].config;
        let handshakes = self.file.max_handshakes.map_or(16_384, |most| most.get());
        // A listed peer gets its row even if fleet members have filled the table.
        endpoint.configure(config.with_limits(u32::MAX, handshakes))?;
        if let Some(old) = old {
            for &id in old
                .issuers
                .keys()
                .filter(|id| !self.issuers.contains_key(id))
            {
                endpoint.distrust_issuer(id);
            }
            for &id in old.peers.keys().filter(|id| !self.peers.contains_key(id)) {
                endpoint.remove_peer(id);
            }
        }
        self.trust(endpoint, &[])?;
        endpoint.accept_fleet(self.fleet.iter().cloned(), Policy::new(self.policy))?;
        let mut blocked = Vec::new();
        for (&id, listed) in &self.peers {
            let learnt = endpoint.lend_policy(now, id, |policy| policy.clone());
            match endpoint.set_peer(self.peer(id), listed.keys.iter().cloned()) {
                // Its key is moving here from a peer that has yet to be given its own new one.
                Err(ConfigError::RootReused) => {
                    endpoint.remove_peer(id);
                    blocked.push((id, listed));
                }
                outcome => outcome?,
            }
            learnt.map(|learnt| endpoint.lend_policy(now, id, |policy| *policy = learnt));
        }
        for (id, listed) in blocked {
            endpoint.set_peer(self.peer(id), listed.keys.iter().cloned())?;
        }
        if old.is_some_and(|old| old.policy != self.policy) {
            for id in Vec::from_iter(endpoint.peers()) {
                let mut fresh = self.policy_for(id);
                let key_age = endpoint.session(id).map_or(Duration::ZERO, |it| it.key_age);
                let derived = Instant::ZERO + (now - (Instant::ZERO + key_age));
                fresh.rotated(derived.into());
                endpoint.lend_policy(now, id, |policy| *policy = fresh);
            }
        }
        Ok(endpoint.configure(config.with_limits(self.max_peers(), handshakes))?)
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
