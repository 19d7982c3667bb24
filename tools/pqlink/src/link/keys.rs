//! The options that name a link's keys.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use hybrid_kem::fleet::{Credential, IssuerId, RevocationList};
use hybrid_kem::{Cipher, Kem, KeySet, Pattern, Root, Suite};
use pqlink_gateway::host::{Endpoint, Provider};
use zeroize::Zeroizing;

use crate::keyfile;

#[derive(Clone, clap::Args)]
#[group(id = "keys")]
#[command(next_help_heading = "Keys")]
pub(crate) struct Args {
    /// The suite, such as psk-mlkem512-chacha; both nodes need the same
    /// [default: the keys' pattern and KEM, or mlkem768, with chacha]
    #[arg(long, value_name = "NAME")]
    suite: Option<Suite>,
    /// psk: the pre-shared key, from `pqlink keygen FILE`
    #[arg(long, value_name = "FILE", required_unless_present = "key", conflicts_with_all = ["key", "root_file"])]
    psk_file: Option<PathBuf>,
    /// pinned, fleet: this node's secret key, from `pqlink keygen --kem KEM FILE`
    #[arg(long, value_name = "FILE", requires = "root_file")]
    key: Option<PathBuf>,
    /// pinned, fleet: the root that filters strangers' traffic, from `pqlink keygen FILE`
    #[arg(long, value_name = "FILE")]
    root_file: Option<PathBuf>,
    /// pinned, fleet: only these two nodes know the root, so a redial displaces a stalled handshake
    #[arg(long, requires = "root_file")]
    private_root: bool,
    /// pinned: the peer's public key
    #[arg(
        long,
        value_name = "FILE",
        requires = "key",
        conflicts_with = "credential"
    )]
    peer_key: Option<PathBuf>,
    /// fleet: this node's credential
    #[arg(long, value_name = "FILE", requires = "key", requires = "issuer")]
    credential: Option<PathBuf>,
    /// fleet: a trusted issuer's public key. A peer that is dialled must be from the first
    #[arg(long, value_name = "FILE", requires = "credential")]
    issuer: Vec<PathBuf>,
    /// fleet: an issuer's revocation list [default: revocations.bin beside the issuer's key]
    #[arg(long, value_name = "FILE", requires = "credential")]
    revocations: Vec<PathBuf>,
    /// fleet: accept peers although an issuer has no revocation list, which lets revoked ones in
    #[arg(long, requires = "credential")]
    no_revocations: bool,
}

impl Args {
    /// The issuers' keys and their revocation lists. A node that `accepts` peers needs a list for each.
    fn issuers(&self, accepts: bool) -> Result<(Vec<Vec<u8>>, Vec<List>)> {
        let keys = self
            .issuer
            .iter()
            .map(|file| keyfile::read_issuer_key(file));
        let keys = keys.collect::<Result<Vec<_>>>()?;
        let lists = self.revocations.iter().map(|file| read_list(file));
        let mut lists = lists.collect::<Result<Vec<_>>>()?;
        for (file, key) in self.issuer.iter().zip(&keys) {
            let (beside, id) = (file.with_file_name("revocations.bin"), IssuerId::of(key));
            if lists.iter().all(|list| list.issuer != id) && beside.symlink_metadata().is_ok() {
                lists.extend(Some(read_list(&beside)?).filter(|list| list.issuer == id));
            }
            ensure!(
                !accepts || self.no_revocations || lists.iter().any(|list| list.issuer == id),
                "the issuer in {} has no revocation list, so a revoked peer would be let in. Put \
                 its list at {}, name it with --revocations, or give --no-revocations",
                file.display(),
                beside.display()
            );
        }
        Ok((keys, lists))
    }

    /// All that a fleet node's options name, for a store. Other patterns have none.
    pub(super) fn identity(&self) -> Result<Option<Identity>> {
        let (Some(key), Some(root), Some(credential)) =
            (&self.key, &self.root_file, &self.credential)
        else {
            return Ok(None);
        };
        ensure!(
            !self.private_root,
            "a store keeps only a fleet's shared root"
        );
        let (kem, seed) = keyfile::read_key(key, |key| match key.kind {
            keyfile::Kind::Seed(kem) => Ok((kem, keyfile::exactly(&key.bytes)?)),
            _ => Err(key.is_not("a secret key")),
        })?;
        let (issuers, lists) = self.issuers(false)?;
        Ok(Some(Identity {
            kem,
            cipher: self.suite.map_or(Cipher::ChaCha, Suite::cipher),
            seed,
            root: keyfile::read_root(root)?,
            credential: keyfile::read_signed(credential)?,
            issuers,
            lists: lists.into_iter().map(|list| list.bytes).collect(),
        }))
    }

    /// Gives the endpoint these issuers and no others, each with its revocation list, and returns
    /// their keys.
    pub(super) fn trust(&self, endpoint: &mut Endpoint, accepts: bool) -> Result<Vec<Vec<u8>>> {
        let (keys, mut lists) = self.issuers(accepts)?;
        let ids = Vec::from_iter(keys.iter().map(|key| IssuerId::of(key)));
        for (key, &id) in keys.iter().zip(&ids) {
            let known = endpoint.issuers().any(|issuer| issuer == id);
            endpoint.trust_issuer(key.clone())?;
            for list in lists.extract_if(.., |list| list.issuer == id) {
                let loaded = endpoint.load_revocations(list.bytes);
                if loaded.is_err() && !known {
                    endpoint.distrust_issuer(id);
                }
                loaded.with_context(|| format!("cannot use {}", list.file.display()))?;
            }
        }
        if let Some(list) = lists.first() {
            bail!(
                "cannot use {}: no --issuer has signed it",
                list.file.display()
            );
        }
        for id in Vec::from_iter(endpoint.issuers().filter(|id| !ids.contains(id))) {
            endpoint.distrust_issuer(id);
        }
        Ok(keys)
    }

    /// Reads this node's own keys.
    pub(super) fn key_set(
        &self,
        provider: &mut Provider,
        issuers: &[Vec<u8>],
    ) -> Result<KeySet<'static, Provider>> {
        let (Some(key_file), Some(root_file)) = (&self.key, &self.root_file) else {
            let file = self
                .psk_file
                .as_ref()
                .context("give --psk-file, or --key and --root-file")?;
            let suite = self.suite(Pattern::Psk, None, "--psk-file")?;
            return Ok(KeySet::psk(
                suite,
                &Root::private(&*keyfile::read_root(file)?)?,
            )?);
        };
        let root = keyfile::read_root(root_file)?;
        let root = if self.private_root {
            Root::private(&root)
        } else {
            Root::shared(&root)
        }?;
        let key = Arc::new(keyfile::read_static_key(key_file, provider)?);
        if let Some(file) = &self.peer_key {
            let suite = self.suite(Pattern::Pinned, Some(key.kem()), "--peer-key")?;
            let (kem, peer_key) = keyfile::read_public_key(file)?;
            ensure!(
                kem == key.kem(),
                "{} is for {kem}, but this node's key is for {}",
                file.display(),
                key.kem()
            );
            ensure!(
                peer_key != key.public_key(),
                "{} is this node's own public key, not the peer's",
                file.display()
            );
            return Ok(KeySet::pinned(suite, &root, key, peer_key)?);
        }
        let Some(file) = &self.credential else {
            bail!("--key needs --peer-key or --credential")
        };
        let suite = self.suite(Pattern::Fleet, Some(key.kem()), "--credential")?;
        let credential = keyfile::read_signed(file)?;
        let mut check = || {
            let credential = Credential::parse(&credential)?;
            // Only the peer needs to trust our issuer; where we have its key, we can fail early.
            let own = issuers
                .iter()
                .find(|issuer| IssuerId::of(issuer) == credential.issuer());
            own.map_or(Ok(()), |issuer| {
                credential.verify(provider, issuer, key.public_key())
            })
        };
        check().with_context(|| {
            format!("cannot use {} with {}", file.display(), key_file.display())
        })?;
        let responder_issuer = issuers.first().map(|issuer| IssuerId::of(issuer));
        Ok(KeySet::fleet(
            suite,
            &root,
            key,
            credential,
            responder_issuer,
        )?)
    }

    fn suite(&self, pattern: Pattern, kem: Option<Kem>, option: &str) -> Result<Suite> {
        let suite = self.suite.unwrap_or(Suite::new(
            pattern,
            kem.unwrap_or(Kem::MlKem768),
            Cipher::ChaCha,
        ));
        ensure!(
            suite.pattern() == pattern,
            "{option} is for {pattern} suites, not {suite}"
        );
        match kem.filter(|&kem| kem != suite.kem()) {
            Some(kem) => bail!("this node's key is for {kem}, which {suite} does not use"),
            None => Ok(suite),
        }
    }
}

pub(super) struct Identity {
    pub(super) kem: Kem,
    pub(super) cipher: Cipher,
    pub(super) seed: Zeroizing<[u8; 64]>,
    pub(super) root: Zeroizing<[u8; 32]>,
    pub(super) credential: Vec<u8>,
    pub(super) issuers: Vec<Vec<u8>>,
    pub(super) lists: Vec<Vec<u8>>,
}

struct List {
    file: PathBuf,
    issuer: IssuerId,
    bytes: Vec<u8>,
}

fn read_list(file: &Path) -> Result<List> {
    let bytes = keyfile::read_signed(file)?;
    let list = RevocationList::parse(&bytes);
    let issuer = (list.with_context(|| format!("cannot use {}", file.display()))?).issuer();
    let file = file.to_owned();
    Ok(List {
        file,
        issuer,
        bytes,
    })
}
