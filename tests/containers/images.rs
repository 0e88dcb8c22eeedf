//! Container images, which umoci and skopeo make and judge.

use crate::shipped::{convert, sh, workshop};
use crate::support::scratch::Scratch;

/// `in` is an OCI layout of two layers. The second holds B0 code.
fn with_image() -> Scratch {
    let scratch = workshop();
    sh(
        &scratch,
        "echo text > notes; tar cf 1.tar notes; tar cf 2.tar b0.co; umoci init --layout in; \
         umoci new --image in:v; for n in 1 2; do umoci raw add-layer --image in:v $n.tar; done; \
         umoci gc --layout in",
    );
    scratch
}

/// skopeo checks the digests of the blobs as it copies them, and umoci those of the plain layers.
fn assert_runs_a0(scratch: &Scratch, image: &str) {
    let copy = format!("rm -rf copy root; skopeo --insecure-policy copy -q {image} oci:copy:v");
    sh(scratch, &format!("{copy}; umoci unpack --rootless --image copy:v root"));
    sh(scratch, "cmp root/rootfs/b0.co a0.co; cmp root/rootfs/notes notes");
}

fn layers(scratch: &Scratch, image: &str) -> Vec<String> {
    let json = sh(scratch, &format!("skopeo inspect {image}"));
    let mut image: serde_json::Value = serde_json::from_str(&json).unwrap();
    serde_json::from_value(image["Layers"].take()).unwrap()
}

#[test]
fn a_layout_gets_right_digests_and_untouched_layers_keep_theirs() {
    let scratch = with_image();
    convert(&scratch, "in", "out");
    sh(&scratch, "umoci unpack --rootless --image out:v root; cmp root/rootfs/b0.co a0.co");
    assert_runs_a0(&scratch, "oci:out:v");
    let (old, new) = (layers(&scratch, "oci:in:v"), layers(&scratch, "oci:out:v"));
    assert!(old[0] == new[0] && old[1] != new[1], "{old:?} {new:?}");
    sh(&scratch, "cd out/blobs/sha256; for it in *; do echo \"$it  $it\"; done | sha256sum -c");
    assert_eq!(scratch.list("out/blobs/sha256").len(), scratch.list("in/blobs/sha256").len());

    // The new layer under the old digest is the mistake that a rewrite of single files makes.
    let blob = |image, digest: &String| format!("{image}/blobs/{}", digest.replace(':', "/"));
    sh(&scratch, &format!("cp -r in bad; cp {} {}", blob("out", &new[1]), blob("bad", &old[1])));
    scratch.run("in --verify bad").expect(1, "layer 1: the image has another digest");
    sh(&scratch, "$0 in --in-place; diff -r in out");
    sh(&scratch, &format!("rm {}", blob("in", &old[0])));
    scratch.run("in --check").expect(1, "a layer of the image is not here");
}

#[test]
fn every_way_of_saving_an_image_is_accepted_afterwards() {
    let scratch = with_image();
    for transport in ["docker-archive", "oci-archive", "dir"] {
        sh(
            &scratch,
            &format!(
                "rm -rf saved out; skopeo --insecure-policy copy -q oci:in:v {transport}:saved"
            ),
        );
        convert(&scratch, "saved", "out");
        assert_runs_a0(&scratch, &format!("{transport}:out"));
    }
}

/// umoci cannot read these.
#[test]
fn zstd_layers_stay_so() {
    let (scratch, copy) = (with_image(), "skopeo --insecure-policy copy -q");
    sh(
        &scratch,
        &format!("{copy} --dest-compress --dest-compress-format zstd oci:in:v oci:saved:v"),
    );
    convert(&scratch, "saved", "out");
    let layer = layers(&scratch, "oci:out:v")[1].replace(':', "/");
    sh(&scratch, &format!("{copy} oci:out:v oci:copy:v; zstd -dc < out/blobs/{layer} > plain"));
    let digest = sh(&scratch, "tar xOf plain | cmp - a0.co; sha256sum plain");
    assert!(sh(&scratch, "skopeo inspect --config oci:out:v").contains(&digest[..64]));
}

#[test]
fn links_to_layers_follow_their_new_names() {
    let scratch = with_image();
    sh(&scratch, "skopeo --insecure-policy copy -q oci:in:v docker-archive:saved.tar:k:v");
    sh(
        &scratch,
        "mkdir saved x; tar xf saved.tar -C saved; $0 saved.tar -o new.tar; tar xf new.tar -C x",
    );
    convert(&scratch, "saved", "out");
    sh(&scratch, "cat out/*/layer.tar | tar xOi b0.co | cmp - a0.co; diff -r x out");
    sh(&scratch, "$0 saved --in-place; diff -r saved out");
}

#[test]
fn a_signed_image_is_refused() {
    let scratch = with_image();
    let signature = r#""manifests":[{"artifactType":"application/vnd.cncf.notary.signature"},"#;
    let index = String::from_utf8(scratch.read("in/index.json")).unwrap();
    scratch.write("in/index.json", index.replace(r#""manifests":["#, signature));
    sh(&scratch, "cp -r in before");
    scratch.run("in --in-place").expect(2, "would break this signature");
    sh(&scratch, "diff -r in before");
}
