use rule stage as evaluate with:
    wildcard_constraints:
        stage="evaluate",
    message:
        "Evaluating ({wildcards.key})"


use rule stage as recover_atoms with:
    wildcard_constraints:
        stage="recover_atoms",
    message:
        "Recovering known dictionaries"


use rule stage as restore with:
    wildcard_constraints:
        stage="restore",
    message:
        "Restoring your images"


use rule stage_part as restore_batch with:
    wildcard_constraints:
        stage="restore",
        part=r"files-\d+-\d+",
    message:
        "Restoring your images: {wildcards.part}"
