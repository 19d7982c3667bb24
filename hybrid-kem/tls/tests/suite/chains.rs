//! Each kind of bad chain, and the unusual ones that are good.

use hybrid_kem_tls::CertificateError::{self, *};
use hybrid_kem_tls::{Calendar, Config, Error, ServerName, x509};

use crate::attempt;
use crate::end::{End, Memory, Transport};
use crate::pki::*;
use crate::server::{Script, Server};

/// The drafts of a sound path, from the leaf up.
fn drafts() -> [Draft; 3] {
    let key = |seed| Algorithm::P256.key(seed);
    [
        Draft::leaf(key(3)),
        Draft::authority("middle", key(2)),
        Draft::authority("root", key(1)),
    ]
}

fn judge(config: Config<'_>, chain: &[Vec<u8>]) -> Result<(), CertificateError> {
    let pki = Pki {
        root: vec![],
        chain: chain.to_vec(),
        key: drafts()[0].key,
    };
    let [tls, dtls] = Transport::BOTH.map(|it| attempt(it, config, Script::chain(&pki)));
    assert_eq!(tls, dtls);
    tls.map_err(|error| match error {
        Error::Certificate(why) => why,
        other => panic!("{other:?}"),
    })
}

fn path([leaf, middle, root]: &[Draft; 3]) -> ([Vec<u8>; 2], Vec<u8>) {
    (
        [leaf.signed_by(middle), middle.signed_by(root)],
        root.signed_by(root),
    )
}

/// The verdict when the certificate at `level` is edited.
fn edited(level: usize, edit: impl Fn(Draft) -> Draft) -> Result<(), CertificateError> {
    let mut drafts = drafts();
    drafts[level] = edit(drafts[level].clone());
    let (chain, root) = path(&drafts);
    judge(chain_config(&[&root]), &chain)
}

fn limited(path_len: u8) -> impl Fn(Draft) -> Draft {
    move |it| {
        it.with(
            CONSTRAINTS,
            true,
            der(0x30, &[&[1, 1, 0xff, 2, 1, path_len]]),
        )
    }
}

#[test]
fn what_binds_every_level() {
    for level in 0..3 {
        let valid = |validity| edited(level, |it| Draft { validity, ..it });
        assert_eq!(valid(["300101000000Z", "300101000000Z"]), Ok(()));
        assert_eq!(valid(["200101000000Z", "291231235959Z"]), Err(Expired));
        assert_eq!(
            valid(["300101000001Z", "99991231235959Z"]),
            Err(NotYetValid)
        );
        assert_eq!(valid(["500101000000Z", "99991231235959Z"]), Ok(()));
        assert_eq!(valid(["19000101000000Z", "691231235959Z"]), Err(Expired));
        let with = |arc, critical, value: &[u8]| {
            edited(level, |it| it.with(arc, critical, value.to_vec()))
        };
        assert_eq!(with(99, false, &[5, 0]), Ok(()));
        assert_eq!(with(99, true, &[5, 0]), Err(UnsupportedExtension));
        assert_eq!(
            with(30, false, &[0x30, 0]),
            Err(UnsupportedExtension),
            "name constraints"
        );
        assert_eq!(
            with(36, false, &[0x30, 0]),
            Err(UnsupportedExtension),
            "policy constraints"
        );
        assert_eq!(with(KEY_USAGE, false, &[3, 2, 0, 0x7b]), Err(KeyUsage));
        assert_eq!(
            edited(level, |it| it.without(KEY_USAGE).without(PURPOSES)),
            Ok(())
        );
        assert_eq!(edited(level, |it| it.with_purposes(&[2])), Err(Purpose));
        assert_eq!(edited(level, |it| it.with_purposes(&[2, 1])), Ok(()));
    }
}

#[test]
fn an_issuer_must_be_an_authority() {
    for level in [1, 2] {
        assert_eq!(
            edited(level, |it| it.without(CONSTRAINTS)),
            Err(NotAuthority)
        );
        assert_eq!(
            edited(level, |it| it.with(CONSTRAINTS, true, vec![0x30, 0])),
            Err(NotAuthority)
        );
        let unused = |it: Draft| it.with(KEY_USAGE, true, vec![3, 2, 3, 0x84]);
        assert_eq!(edited(level, unused), Err(KeyUsage));
    }
    let version_1 = |it| Draft {
        extensions: vec![],
        ..it
    };
    assert_eq!(edited(1, version_1), Err(NotAuthority));
    assert_eq!(edited(2, version_1), Ok(()));
    assert_eq!(edited(1, limited(0)), Ok(()));
    assert_eq!(edited(2, limited(0)), Err(PathTooLong));
    assert_eq!(edited(2, limited(1)), Ok(()));
}

#[test]
fn a_path_length_counts_all_intermediates_but_the_self_issued() {
    let [leaf, middle, root] = drafts();
    for (name, verdict) in [("lower", Err(PathTooLong)), ("middle", Ok(()))] {
        let (lower, middle) = (
            Draft::authority(name, Algorithm::P256.key(4)),
            limited(0)(middle.clone()),
        );
        let chain = [
            leaf.signed_by(&lower),
            lower.signed_by(&middle),
            middle.signed_by(&root),
        ];
        assert_eq!(
            judge(chain_config(&[&root.signed_by(&root)]), &chain),
            verdict
        );
    }
}

#[test]
fn the_name_must_be_an_alternative_name() {
    assert_eq!(
        edited(0, |it| it.without(ALT_NAMES)),
        Err(WrongName),
        "the common name is right"
    );
    let named = |tag, name: &str| {
        edited(0, |it| {
            it.with(
                ALT_NAMES,
                false,
                der(0x30, &[&der(tag, &[name.as_bytes()])]),
            )
        })
    };
    assert_eq!(named(0x82, "*.EXAMPLE.com"), Ok(()));
    assert_eq!(named(0x82, "other.example.com"), Err(WrongName));
    assert_eq!(named(0x86, NAME), Err(WrongName), "a URI");
    let (chain, root) = path(&drafts());
    for (name, verdict) in [
        ("127.0.0.1", Ok(())),
        ("127.0.0.2", Err(WrongName)),
        ("::1", Err(WrongName)),
    ] {
        let anchors = [&root[..]];
        let config = Config::chain(ServerName::new(name).unwrap(), &anchors, TODAY);
        assert_eq!(judge(config.unwrap(), &chain), verdict);
    }
}

#[test]
fn only_an_anchors_key_makes_trust() {
    let ([leaf, middle], root) = path(&drafts());
    let anchors = [&root[..]];
    let judge = |chain: &[&Vec<u8>]| {
        judge(
            chain_config(&anchors),
            &Vec::from_iter(chain.iter().copied().cloned()),
        )
    };
    assert_eq!(judge(&[&leaf]), Err(UnknownIssuer));
    assert_eq!(judge(&[&leaf, &root]), Err(UnknownIssuer));
    assert_eq!(judge(&[&middle, &leaf]), Err(KeyUsage));
    assert_eq!(
        judge(&[&leaf, &root, &leaf, &middle, &root, &vec![1, 2, 3]]),
        Ok(())
    );
    assert_eq!(judge(&[&leaf, &vec![1, 2, 3], &middle]), Ok(()));
    assert_eq!(judge(&[&leaf; 11]), Err(PathTooLong));
    let own = drafts()[0].signed_by(&drafts()[0]);
    assert_eq!(judge(&[&own, &middle, &root]), Err(UnknownIssuer));
    // The right names with other keys.
    for level in [1, 2] {
        let mut forged = drafts();
        forged[level].key = Algorithm::P256.key(9);
        let ([forged_leaf, forged_middle], forged_root) = path(&forged);
        let middle = if level == 1 { &middle } else { &forged_middle };
        assert_eq!(
            judge(&[&forged_leaf, middle, &forged_root]),
            Err(BadSignature)
        );
    }
}

#[test]
fn anchors_may_share_a_name_or_be_the_leaf_or_an_intermediate() {
    let (chain, root) = path(&drafts());
    let older = Draft::authority("root", Algorithm::MlDsa44.key(8));
    let older = older.signed_by(&older);
    assert_eq!(
        judge(chain_config(&[&older]), &chain),
        Err(UnsupportedAlgorithm)
    );
    assert_eq!(judge(chain_config(&[&older, &root]), &chain), Ok(()));
    assert_eq!(judge(chain_config(&[&chain[1]]), &chain[..1]), Ok(()));
    assert_eq!(judge(chain_config(&[&chain[0]]), &chain[..1]), Ok(()));
}

#[test]
fn a_cross_signed_authority_counts_only_with_the_same_key_and_on_its_own_terms() {
    let [leaf, middle, root] = drafts();
    let old_root = Draft::authority("old root", Algorithm::P256.key(7));
    let judge = |twin: Draft, root: Draft| {
        let chain = [
            leaf.signed_by(&middle),
            middle.signed_by(&old_root),
            twin.signed_by(&root),
        ];
        judge(chain_config(&[&root.signed_by(&root)]), &chain)
    };
    assert_eq!(
        judge(limited(0)(middle.clone()), limited(1)(root.clone())),
        Ok(())
    );
    assert_eq!(
        judge(middle.clone(), limited(0)(root.clone())),
        Err(PathTooLong)
    );
    assert_eq!(
        judge(middle.clone().without(CONSTRAINTS), root.clone()),
        Err(UnknownIssuer)
    );
    assert_eq!(
        judge(Draft::authority("middle", Algorithm::P256.key(9)), root),
        Err(UnknownIssuer)
    );
}

#[test]
fn no_byte_of_a_chain_can_change() {
    let (chain, root) = path(&drafts());
    let anchors = [&root[..]];
    for (level, at) in (0..2).flat_map(|level| (0..chain[level].len()).map(move |at| (level, at))) {
        let mut pki = Pki {
            root: vec![],
            chain: chain.to_vec(),
            key: drafts()[0].key,
        };
        pki.chain[level][at] ^= 1 << (at % 8);
        let outcome = attempt(Transport::Tls, chain_config(&anchors), Script::chain(&pki));
        assert!(
            matches!(outcome, Err(Error::Certificate(_))),
            "{level} {at}: {outcome:?}"
        );
    }
    let twice = |mut it: Draft| {
        it.extensions.push(it.extensions[0].clone());
        it
    };
    assert_eq!(edited(0, twice), Err(Malformed));
}

#[test]
fn dates_are_ignored_only_on_request_and_pins_ignore_all_but_the_key() {
    let mut drafts = drafts();
    drafts[0].validity = ["200101000000Z", "210101000000Z"];
    let (chain, root) = path(&drafts);
    let anchors = [&root[..]];
    let config = Config::chain(
        ServerName::new(NAME).unwrap(),
        &anchors,
        Calendar::DangerIgnoreDates,
    );
    assert_eq!(judge(config.unwrap(), &chain), Ok(()));
    let [leaf, middle] = chain.each_ref().map(|it| x509::pin(it).unwrap());
    assert_eq!(
        judge(Config::pinned(&[middle, leaf]).unwrap(), &chain),
        Ok(())
    );
    assert_eq!(
        judge(Config::pinned(&[middle]).unwrap(), &chain),
        Err(NotPinned)
    );
}

#[test]
fn a_chain_need_not_fit_the_buffer() {
    let key = |seed| Algorithm::MlDsa44.key(seed);
    let mut path = vec![Draft::leaf(key(1))];
    path.extend((2..8).map(|seed| Draft::authority(&format!("ca {seed}"), key(seed))));
    let chain = Vec::from_iter((0..7).map(|at| path[at].signed_by(&path[6.min(at + 1)])));
    let pki = Pki {
        root: chain[6].clone(),
        chain,
        key: key(1),
    };
    assert!(pki.chain.concat().len() > 27_000);
    let anchors = [&pki.root[..]];
    for transport in Transport::BOTH {
        let enough = 1312 + 2 * pki.root.len();
        for (len, error) in [(enough, None), (enough - 1, Some(Error::HandshakeBuffer))] {
            let mut memory = Memory::new();
            memory.buffer.truncate(len);
            let mut end = End::new(transport, chain_config(&anchors), &mut memory);
            end.settle(&mut Server::new(transport, Script::chain(&pki)));
            assert_eq!((end.error, end.connected), (error, error.is_none()));
        }
    }
}
