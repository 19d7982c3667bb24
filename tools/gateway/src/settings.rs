//! A configuration with its keys read and everything checked, and how it is put in force.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use fa_kyber::Policy;
use hybrid_kem::fleet::{Credential, IssuerId, RevocationList, Role};
use hybrid_kem::{
    Config, ConfigError, Instant, KeySet, Medium, NodeId, Pattern, Peer, Root, StaticKey,
};
use toml::Spanned;
use zeroize::Zeroizing;

use crate::envelope::Kind;
use crate::file::{self, File, Name, Span, Word};
use crate::host::{Endpoint, MAX_PEERS, Provider, unix_time};
use crate::keyfile;

type Keys = KeySet<'static, Provider>;

/// Room for 100,000 listed peers.
const MAX_MIB: u64 = 32;

/// A gateway's configuration, with its keys read and everything checked.
pub struct Settings {
    text: String,
    pub(crate) path: PathBuf,
    pub(crate) file: File,
    pub(crate) mqtt_password: Zeroizing<String>,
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
            let text = crate::settings_text::read(std::fs::File::open(path)?, MAX_MIB)?;
            let file = File::parse(&text)?;
            let mut settings = Self {
                ports: Vec::new(),
                policy: fa_kyber::Config::GATEWAY,
                path: path.to_owned(),
                mqtt_password: Zeroizing::default(),
                issuers: BTreeMap::new(),
                fleet: Vec::new(),
                peers: BTreeMap::new(),
                text,
                file,
            };
            settings.check_service()?;
            if let Some(mqtt) = &settings.file.mqtt {
                settings.mqtt_password = settings.at(mqtt, |it| settings.password(it))?;
            }
            let mut loader = Loader::default();
            settings.load_ports(&mut loader)?;
            settings.load_issuers(&mut loader)?;
            settings.load_fleet(&mut loader)?;
            settings.load_peers(&mut loader)?;
            anyhow::Ok(settings)
        };
        load().with_context(|| path.display().to_string())
    }

    pub(crate) fn max_peers(&self) -> u32 {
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

    pub(crate) fn kind_of_data(&self, id: NodeId) -> Kind {
        match self.peers.get(&id) {
            Some(peer) if peer.recovery => Kind::Recovery,
            _ => Kind::Data,
        }
    }

    /// A file's name is read from the configuration's folder.
    fn path(&self, name: &Path) -> PathBuf {
        self.path.parent().unwrap_or(Path::new("")).join(name)
    }

    fn password(&self, table: &file::Mqtt) -> Result<Zeroizing<String>> {
        let Some(name) = &table.password_file else {
            return Ok(Zeroizing::default());
        };
        // The error leaves out the file's name, which may be the password itself.
        let text =
            keyfile::read_text(&self.path(name), keyfile::Access::Secret).map_err(|error| {
                anyhow::anyhow!("cannot read `password_file`: {}", error.root_cause())
            })?;
        Ok(text.lines().next().unwrap_or_default().to_owned().into())
    }

    /// Blames the line of `value` for an error in `check`.
    fn at<T, U>(&self, value: &Spanned<T>, check: impl FnOnce(&T) -> Result<U>) -> Result<U> {
        check(value.get_ref()).with_context(|| file::line(&self.text, value.span()))
    }

    fn read<T>(&self, name: &Name, read: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        self.at(name, |name| read(&self.path(name)))
    }

    fn check_service(&self) -> Result<()> {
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
                Ok(())
            }),
            (None, Some(mqtt)) => self.at(mqtt, |mqtt| {
                ensure!(mqtt.qos <= 1, "[mqtt] takes a `qos` of 0 or 1");
                let orphan = mqtt.password_file.is_some() && mqtt.username.is_none();
                ensure!(!orphan, "[mqtt] has a `password_file` but no `username`");
                Ok(())
            }),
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

    /// Whether these settings can follow `old` in a running gateway.
    pub(crate) fn check_reload(&self, old: &Self) -> Result<()> {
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
            let Some(old) = old.issuers.get(id).filter(|old| old.list != issuer.list) else {
                continue;
            };
            self.at(&issuer.list, |new| {
                let new = RevocationList::parse(new)?.version();
                let old = RevocationList::parse(old.list.get_ref())?.version();
                ensure!(
                    new > old,
                    "the revocation list is version {new}, but version {old} is in force"
                );
                Ok(())
            })?;
        }
        Ok(())
    }

    fn denied_ids(&self) -> BTreeSet<NodeId> {
        let lists = self.issuers.values().map(|issuer| issuer.list.get_ref());
        lists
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
        for issuer in self.issuers.values() {
            endpoint.trust_issuer(issuer.key.clone())?;
            endpoint.load_revocations(issuer.list.get_ref().clone())?;
        }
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
