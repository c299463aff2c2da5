use rule stage as build_dct with:
    wildcard_constraints:
        stage="build_dct",
    message:
        "Building the DCT dictionary"


use rule stage_part as learn_shards with:
    wildcard_constraints:
        stage="learn_shards",
        part=r"shards-\d+-\d+",
    message:
        "Learning {wildcards.part}"


use rule stage as merge with:
    wildcard_constraints:
        stage="merge",
    message:
        "Merging and refining the dictionary"


use rule stage_part as refine with:
    wildcard_constraints:
        stage="merge",
        part=r"update-\d+|measure-\d+-\d+-\d+",
    message:
        "Refining: {wildcards.part}"


use rule stage as learn_standard with:
    wildcard_constraints:
        stage="learn_standard",
    message:
        "Learning the whole-data dictionary"
