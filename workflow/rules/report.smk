use rule stage as draw_figures with:
    wildcard_constraints:
        stage="draw_figures",
    message:
        "Drawing figures"


use rule stage as report with:
    wildcard_constraints:
        stage="report",
    message:
        "Writing the report"
