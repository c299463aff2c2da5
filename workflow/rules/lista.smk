use rule stage as train_lista with:
    wildcard_constraints:
        stage="train_lista",
    message:
        "Training the denoising network"


use rule stage as train_inpainting with:
    wildcard_constraints:
        stage="train_inpainting",
    message:
        "Fine-tuning the network for inpainting"
