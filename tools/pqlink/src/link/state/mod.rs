//! `--state DIR`: the node as a fleet device, with a folder for its flash.

mod folder;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use hybrid_kem::fleet::{Credential, RevocationList};
use hybrid_kem::messages::{self, ChannelId, Heap, Limits, MAX_MESSAGE, Messages};
use hybrid_kem::{Event, NodeId};
use hybrid_kem_device::provision::Bundle;
use hybrid_kem_device::wire::Document;
use hybrid_kem_device::{Error, Firmware, Store, UPKEEP_OUTBOX_LEN, UPKEEP_RETAINED_LEN, Upkeep};
use pqlink_gateway::host::{Driver, Endpoint, Provider};

use self::folder::{ImageFile, StoreFile};
use super::keys::{self, Identity};
use super::node::log;
use crate::keyfile;

#[derive(clap::Args)]
#[group(id = "state-options")]
#[command(next_help_heading = "State")]
pub(super) struct Args {
    /// Keep in this folder what a device keeps in flash: which messages it has taken, and the newest
    /// credential and revocation lists, whether they come from these options or from the gateway
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// Take the gateway's signed updates for this product, and write each that verifies to DIR/image.bin
    #[arg(long, value_name = "NAME", requires_all = ["state", "update_key"])]
    product: Option<String>,
    /// The vendor's public key. The folder keeps the first that it is given, until an update retires it
    #[arg(long, value_name = "FILE.pub", requires = "product")]
    update_key: Option<PathBuf>,
    /// The version that is installed, if that is higher than the last in DIR/image.bin
    #[arg(long, value_name = "N", default_value_t = 0, requires = "product")]
    running_version: u64,
}

pub(super) struct State {
    upkeep: Upkeep<'static, StoreFile, ImageFile, Provider>,
    peer: NodeId,
    /// Only a node that dials has a gateway to report to.
    dials: bool,
    is_renewing: bool,
}

impl Args {
    pub(super) fn limits(&self, limits: Limits, dials: bool) -> Limits {
        let add = |limits: Limits, channel| {
            (limits.with_channel(channel, UPKEEP_OUTBOX_LEN, 64 << 10))
                .with_limit(channel, MAX_MESSAGE)
        };
        match self.state.is_some() && dials {
            true => [ChannelId::MANAGEMENT, ChannelId::UPDATES]
                .into_iter()
                .fold(limits, add),
            false => limits,
        }
    }

    /// Puts what the folder holds in force, in an endpoint that has been configured from `keys`.
    pub(super) fn open(
        &self,
        keys: &keys::Args,
        driver: &mut Driver,
        peer: NodeId,
        dials: bool,
    ) -> Result<Option<State>> {
        ensure!(
            dials || self.product.is_none(),
            "only `connect` takes updates"
        );
        let open = |folder: &Path| {
            self.open_in(folder, keys, driver, peer, dials)
                .with_context(|| format!("cannot keep the state in {}", folder.display()))
        };
        self.state.as_deref().map(open).transpose()
    }

    fn open_in(
        &self,
        folder: &Path,
        keys: &keys::Args,
        driver: &mut Driver,
        peer: NodeId,
        dials: bool,
    ) -> Result<State> {
        let (now, file) = (driver.now(), StoreFile::open(folder)?);
        let (is_blank, mut store) = (file.is_blank(), Store::open(file)?);
        if !is_blank && store.is_empty() {
            log("warning: the state's store holds nothing that can be read, and starts afresh");
        }
        let ((endpoint, hub), provider) = (driver.parts_mut(), &mut Provider::default());
        let identity = keys.identity()?;
        if let Some(identity) = &identity {
            seed(&mut store, provider, identity)?;
        }
        if let Some(file) = &self.update_key {
            store.set_first_update_key(&keyfile::read_update_key(file)?)?;
        }
        let key = identity.as_ref().map(|_| store.key(provider)).transpose()?;
        // A node that is told of no product matches no update.
        let product = self.product.clone().map_or("-", |name| name.leak());
        let firmware = Firmware::new(product, self.running_version);
        let mut upkeep =
            Upkeep::new(store, ImageFile::new(folder), firmware, peer)?.without_wear_limits();
        if let Some((key, identity)) = key.zip(identity) {
            upkeep = upkeep.with_key(Arc::new(key), identity.cipher);
            upkeep.attach(endpoint)?;
            endpoint.renew_keys(peer, upkeep.key_set()?)?;
        }
        let messages = hub.peer(peer).context("there is no room for the peer")?;
        upkeep.wake(
            endpoint,
            messages,
            (now, None),
            &mut [0; UPKEEP_RETAINED_LEN],
            false,
        )?;
        Ok(State {
            upkeep,
            peer,
            dials,
            is_renewing: false,
        })
    }
}

/// An empty store takes all that the options give, and any other only what is newer.
fn seed(store: &mut Store<StoreFile>, provider: &mut Provider, identity: &Identity) -> Result<()> {
    let Identity {
        kem,
        seed,
        root,
        credential,
        issuers,
        lists,
        ..
    } = identity;
    store.set_key(provider, *kem, seed)?;
    let Some(id) = store.id() else {
        let [issuers, lists] =
            [issuers, lists].map(|it| Vec::from_iter(it.iter().map(Vec::as_slice)));
        let bundle = Bundle::encode(root, credential, &issuers, &lists, &[])?;
        return store
            .provision(provider, &bundle)
            .context("cannot use the credential");
    };
    ensure!(
        Credential::parse(credential)?.claims().id() == id,
        "it is the state of {id}"
    );
    // An update may have retired the issuer that the options still name.
    let unless_older = |offered: Result<(), Error>| match offered {
        Err(Error::NotNewer | Error::UntrustedKey) => Ok(()),
        other => other,
    };
    for list in lists {
        let version = RevocationList::parse(list)?.version();
        (unless_older(store.offer_list(provider, list)))
            .with_context(|| format!("cannot use revocation list {version}"))?;
    }
    unless_older(store.offer_credential(provider, credential)).context("cannot use the credential")
}

impl State {
    fn parts<'d>(&self, driver: &'d mut Driver) -> (&'d mut Endpoint, &'d mut Messages<Heap>) {
        let (endpoint, hub) = driver.parts_mut();
        (
            endpoint,
            hub.peer(self.peer).expect("the hub has its one peer"),
        )
    }

    pub(super) fn on_event(&mut self, event: Event) {
        self.is_renewing &= !matches!(event, Event::Up(_));
        self.upkeep.on_link_event(event);
    }

    /// Returns whether the event is for the application.
    pub(super) fn on_message_event(
        &mut self,
        driver: &mut Driver,
        event: messages::Event,
    ) -> Result<bool> {
        let (endpoint, messages) = self.parts(driver);
        Ok(self.upkeep.on_message_event(endpoint, messages, event)?)
    }

    /// Call it before each poll of the driver, so that a mark is stored before it is sent.
    pub(super) fn advance(&mut self, driver: &mut Driver) -> Result<()> {
        let (now, (endpoint, messages)) = (driver.now(), self.parts(driver));
        if let Some(mark) = messages
            .mark(ChannelId::APPLICATION)
            .filter(|it| it.next > it.since)
        {
            self.upkeep
                .remember(endpoint, mark)
                .context("cannot keep the state")?;
        }
        while self.dials
            && let Some(event) = self
                .upkeep
                .poll(endpoint, messages, now)
                .context("cannot keep the state")?
        {
            self.is_renewing |= matches!(event, hybrid_kem_device::Event::CredentialReceived(_));
            match event {
                hybrid_kem_device::Event::Refused(it)
                    if it.error == Error::NotNewer && it.document != Document::Update => {}
                hybrid_kem_device::Event::Refused(_) => log(format_args!("warning: {event}")),
                _ => log(event),
            }
        }
        Ok(())
    }

    /// Whether to stay although the input is done.
    pub(super) fn is_busy(&self) -> bool {
        self.is_renewing
    }
}
