"""Static checks of WDL files and job scripts."""
