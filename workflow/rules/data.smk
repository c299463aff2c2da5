use rule stage as prepare_images with:
    wildcard_constraints:
        stage="prepare_images",
    message:
        "Reading the training images"


use rule stage as extract_patches with:
    wildcard_constraints:
        stage="extract_patches",
    message:
        "Drawing patches and dealing them into shards"
