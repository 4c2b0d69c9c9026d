"""Loading WDL and evaluating it as far as the inputs allow."""
