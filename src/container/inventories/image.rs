//! A container image, as an OCI layout or from `docker save`. Its JSON documents name layers and
//! each other by digest, so a new layer changes every document above it, and their file names.

use super::inventory::{self, Inventory, PathIndex, broken_signature};
use crate::container::compression::Method;
use crate::container::content::Content;
use crate::container::format::{NewMember, Opened, Role};
use crate::container::workspace::Workspace;
use crate::container::{fields, paths};
use crate::error::{Error, Result, malformed};
use crate::report::{SkippedCode, SkippedKind};
use serde_json::Value;
use sha2::{Digest, Sha256};
use std::collections::{HashMap, HashSet};

/// The documents that nothing refers to. One of the first two shows that there is an image.
pub const TOP_DOCUMENTS: [&str; 3] = ["index.json", "manifest.json", "repositories"];
const MAX_DEPTH: usize = 16;
const DIGEST_SIZE: usize = 64;
const SIGNATURE_TYPES: [&str; 3] = ["dev.cosign", "vnd.cncf.notary.signature", "vnd.dev.sigstore"];
/// These give offsets in a layer as it was compressed.
const LAYER_INDEXES: [&str; 2] =
    ["io.github.containers.zstd-chunked", "containerd.io/snapshot/stargz"];
const OTHER_DIGEST: &str =
    "B0 code lies in a layer whose digest is not SHA-256; rewrite the unpacked image";
const MISSING: &str = "a layer of the image is not here; save the image with all its layers";

#[derive(Default)]
struct ImageInventory {
    root: String,
    /// Each comes after those that it refers to.
    documents: Vec<(usize, Value)>,
    layers: Vec<usize>,
    claims: Vec<Claim>,
    /// Symbolic links, and what they lead to.
    links: Vec<(usize, usize)>,
    seen: HashSet<usize>,
    lacks_layer: bool,
    is_signed: bool,
}

/// What a document says of a member.
struct Claim {
    index: usize,
    digest: String,
    size: Option<u64>,
    /// Whether it is about what the member expands to.
    is_plain: bool,
}

/// The new digest and size for each old digest.
type NewDigests = HashMap<String, (String, u64)>;

/// Whether these are the bytes of an image's `index.json` or `manifest.json`.
pub fn is_top_document(bytes: &[u8]) -> bool {
    serde_json::from_slice(bytes).is_ok_and(|top: Value| {
        let has_parts = top["manifests"].is_array() || top["layers"].is_array();
        top["schemaVersion"] == 2 && has_parts || top[0]["Layers"].is_array()
    })
}

pub fn find(
    opened: &mut Opened,
    paths: &PathIndex,
    workspace: &Workspace,
) -> Result<Vec<Box<dyn Inventory>>> {
    const MAX_TOP_SIZE: u64 = 16 << 20;
    let mut roots = Vec::new();
    for (path, &index) in &paths.0 {
        let ((root, name), member) = (paths::split(path), &opened.members[index]);
        if TOP_DOCUMENTS[..2].contains(&name)
            && member.role == Role::File
            && member.size <= MAX_TOP_SIZE
            && inventory::read(opened, index, workspace)?.is_some_and(|it| is_top_document(&it))
        {
            roots.push(root);
        }
    }
    roots.sort_unstable();
    roots.dedup();
    let mut images = Vec::new();
    for root in roots {
        let mut image = ImageInventory { root: root.into(), ..ImageInventory::default() };
        let reader = ImageReader { opened, paths, workspace };
        for top in
            TOP_DOCUMENTS.iter().filter_map(|name| paths.resolve(&opened.members, root, name))
        {
            image.add_document(&reader, top, 0)?;
        }
        image.assign_roles(opened, paths, workspace);
        images.push(Box::new(image) as _);
    }
    Ok(images)
}

struct ImageReader<'a> {
    opened: &'a Opened<'a>,
    paths: &'a PathIndex,
    workspace: &'a Workspace,
}

fn elements(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

impl ImageInventory {
    fn at(&self, reader: &ImageReader, path: &str) -> Option<usize> {
        reader.paths.resolve(&reader.opened.members, &self.root, path)
    }

    /// The member that a descriptor names.
    fn blob(&mut self, reader: &ImageReader, descriptor: &Value) -> Option<usize> {
        let (algorithm, digest) = descriptor["digest"].as_str()?.split_once(':')?;
        let index = self
            .at(reader, &format!("blobs/{algorithm}/{digest}"))
            .or_else(|| self.at(reader, digest))?;
        let size = descriptor["size"].as_u64();
        self.claims.push(Claim { index, digest: digest.into(), size, is_plain: false });
        Some(index)
    }

    fn add_document(&mut self, reader: &ImageReader, index: usize, depth: usize) -> Result<()> {
        if depth > MAX_DEPTH {
            return Err(Error::TooLarge(format!(
                "the image's indexes are nested over {MAX_DEPTH} deep"
            )));
        }
        if !self.seen.insert(index) {
            return Ok(());
        }
        let bytes = inventory::read(reader.opened, index, reader.workspace)?.unwrap_or_default();
        // An artifact's configuration can be anything, and is then examined like a layer.
        let Ok(document) = serde_json::from_slice::<Value>(&bytes) else {
            self.layers.push(index);
            return Ok(());
        };
        let mentions = |text: &&str| memchr::memmem::find(&bytes, text.as_bytes()).is_some();
        self.is_signed |= document["schemaVersion"] == 2 && SIGNATURE_TYPES.iter().any(mentions);
        // An index may list platforms that were not saved.
        for descriptor in elements(&document["manifests"]) {
            if let Some(manifest) = self.blob(reader, descriptor) {
                self.add_document(reader, manifest, depth + 1)?;
            }
        }
        let layers = elements(&document["layers"]).map(|it| self.blob(reader, it)).collect();
        let configuration = self.blob(reader, &document["config"]);
        self.add_manifest(reader, configuration, layers, depth)?;
        for manifest in elements(&document) {
            let at = |path: &Value| self.at(reader, path.as_str()?);
            let layers = elements(&manifest["Layers"]).map(at).collect();
            self.add_manifest(reader, at(&manifest["Config"]), layers, depth)?;
        }
        self.documents.push((index, document));
        Ok(())
    }

    fn add_manifest(
        &mut self,
        reader: &ImageReader,
        configuration: Option<usize>,
        layers: Vec<Option<usize>>,
        depth: usize,
    ) -> Result<()> {
        configuration.map_or(Ok(()), |index| self.add_document(reader, index, depth + 1))?;
        self.lacks_layer |= layers.contains(&None);
        self.layers.extend(layers.iter().flatten().filter(|&&layer| self.seen.insert(layer)));
        let configuration = self.documents.iter().rev().find(|it| Some(it.0) == configuration);
        let plain_digests =
            configuration.into_iter().flat_map(|it| elements(&it.1["rootfs"]["diff_ids"]));
        self.claims.extend(layers.into_iter().zip(plain_digests).filter_map(|(layer, digest)| {
            let digest = digest.as_str()?.split_once(':')?.1.into();
            Some(Claim { index: layer?, digest, size: None, is_plain: true })
        }));
        Ok(())
    }

    fn assign_roles(&mut self, opened: &mut Opened, paths: &PathIndex, workspace: &Workspace) {
        let blobs = paths::joined(&self.root, "blobs") + "/";
        for (path, &index) in
            paths.0.range(self.root.clone()..).take_while(|it| it.0.starts_with(&self.root))
        {
            let member = &opened.members[index];
            match paths.resolve(&opened.members, "", path) {
                Some(target) if target != index && self.seen.contains(&target) => {
                    self.links.push((index, target))
                }
                // A blob that nothing refers to is still named after its bytes.
                _ if member.role == Role::File
                    && path.starts_with(&blobs)
                    && self.seen.insert(index) =>
                {
                    self.layers.push(index);
                }
                _ => {}
            }
        }
        for &index in self.layers.iter().chain(self.links.iter().map(|(link, _)| link)) {
            opened.members[index].attributes.clear();
        }
        for (index, document) in &self.documents {
            let member = &mut opened.members[*index];
            member.role = Role::Derived;
            if workspace.is_comparing {
                let mut masked = document.clone();
                substitute(&mut masked, &|_| Some(("0".repeat(DIGEST_SIZE), 0)));
                member.attributes = masked.to_string().into();
            }
        }
        if self.claims.iter().any(|claim| claim.digest.len() != DIGEST_SIZE) {
            self.layers.iter().for_each(|&index| opened.members[index].frozen = Some(OTHER_DIGEST));
        }
        if self.lacks_layer {
            opened.skipped.push(SkippedCode::new(
                self.root.clone(),
                SkippedKind::UnknownFormat,
                MISSING,
            ));
        }
    }

    /// Notes the digests that `edit` changes, and gives it its new name.
    fn note(
        &self,
        opened: &Opened,
        index: usize,
        edit: &mut NewMember,
        changes: &mut NewDigests,
        workspace: &Workspace,
    ) -> Result<()> {
        let (old, new) =
            (Digests::of(&opened.read(index, workspace)?)?, Digests::of(&edit.content)?);
        if self.claims.iter().any(|claim| claim.index == index && !old.bear_out(claim)) {
            let error = malformed("the image has another digest or size for it");
            return Err(error.within(&opened.members[index].name));
        }
        let pairs = [(old.plain.0, new.plain), (old.stored.0, new.stored)];
        let in_name = pairs.iter().find(|(old, _)| opened.members[index].name.contains(old));
        edit.renamed = in_name.map(|(old, (new, _))| (old.clone(), new.clone()));
        changes.extend(pairs);
        Ok(())
    }
}

/// Each is a digest and a size.
struct Digests {
    stored: (String, u64),
    plain: (String, u64),
}

impl Digests {
    fn of(content: &Content) -> Result<Digests> {
        let stored = (fields::hex(&content.sha256()?), content.size());
        let Some(method) = Method::of(&content.peek(0, 16)?) else {
            return Ok(Digests { plain: stored.clone(), stored });
        };
        let (mut digest, mut size) = (Sha256::new(), 0);
        method.decode(content, u64::MAX, &mut |block| {
            digest.update(block);
            size += block.len() as u64;
            Ok(())
        })?;
        Ok(Digests { stored, plain: (fields::hex(&digest.finalize()), size) })
    }

    fn bear_out(&self, claim: &Claim) -> bool {
        let (digest, size) = if claim.is_plain { &self.plain } else { &self.stored };
        *digest == claim.digest && claim.size.is_none_or(|claimed| claimed == *size)
    }
}

type DigestLookup<'a> = &'a dyn Fn(&str) -> Option<(String, u64)>;

/// Replaces each digest in `text`, and returns the size that goes with the last.
fn substitute_text(text: &mut String, new: DigestLookup) -> Option<u64> {
    let words =
        text.split(|c: char| !c.is_ascii_hexdigit()).filter(|word| word.len() == DIGEST_SIZE);
    let (old, (digest, size)) = words.filter_map(|word| Some((word, new(word)?))).next_back()?;
    *text = text.replace(old, &digest);
    Some(size)
}

fn substitute(value: &mut Value, new: DigestLookup) {
    match value {
        Value::String(text) => _ = substitute_text(text, new),
        Value::Array(array) => array.iter_mut().for_each(|element| substitute(element, new)),
        Value::Object(object) => {
            let digest = object.get("digest").and_then(Value::as_str);
            if let Some(size) = digest.and_then(|digest| substitute_text(&mut digest.into(), new)) {
                object.entry("size").and_modify(|old| *old = size.into());
                // These are other ways to the old bytes.
                object.retain(|key, _| key != "data" && key != "urls");
                if let Some(Value::Object(annotations)) = object.get_mut("annotations") {
                    annotations
                        .retain(|key, _| !LAYER_INDEXES.iter().any(|it| key.starts_with(it)));
                }
            }
            let substituted = |(mut key, mut value): (String, Value)| {
                substitute_text(&mut key, new);
                substitute(&mut value, new);
                (key, value)
            };
            *object = std::mem::take(object).into_iter().map(substituted).collect();
        }
        _ => {}
    }
}

impl Inventory for ImageInventory {
    fn update(
        &self,
        opened: &Opened,
        edits: &mut [Option<NewMember>],
        workspace: &Workspace,
    ) -> Result<()> {
        let mut changes = NewDigests::new();
        for &index in &self.layers {
            let Some(edit) = &mut edits[index] else { continue };
            if self.is_signed {
                return Err(broken_signature("the image"));
            }
            self.note(opened, index, edit, &mut changes, workspace)?;
        }
        for (index, old) in &self.documents {
            let mut new = old.clone();
            substitute(&mut new, &|digest| changes.get(digest).cloned());
            if new != *old {
                let edit = edits[*index].insert(NewMember::new(new.to_string().into_bytes()));
                self.note(opened, *index, edit, &mut changes, workspace)?;
            }
        }
        for &(link, target) in &self.links {
            let renamed = edits[target].as_ref().and_then(|edit| edit.renamed.clone());
            edits[link] =
                renamed.map(|it| NewMember { renamed: Some(it), ..NewMember::new(Vec::new()) });
        }
        Ok(())
    }

    fn stale_hashes(
        &self,
        opened: &Opened,
        workspace: &Workspace,
    ) -> Result<Vec<(usize, &'static str)>> {
        let (mut stale, mut claims) = (Vec::new(), Vec::from_iter(&self.claims));
        claims.sort_by_key(|claim| claim.index);
        for claims in claims.chunk_by(|a, b| a.index == b.index) {
            let digests = opened.read(claims[0].index, workspace).and_then(|it| Digests::of(&it));
            if !digests.is_ok_and(|digests| claims.iter().all(|claim| digests.bear_out(claim))) {
                stale.push((claims[0].index, "the image has another digest or size for it"));
            }
        }
        Ok(stale)
    }

    fn names(&self) -> Vec<(usize, String)> {
        let name = |noun, number| paths::joined(&self.root, &format!("{noun} {number}"));
        let layers =
            self.layers.iter().zip(0..).map(|(&index, number)| (index, name("layer", number)));
        let documents =
            self.documents.iter().zip(0..).map(|(it, number)| (it.0, name("document", number)));
        layers.chain(documents).collect()
    }
}
