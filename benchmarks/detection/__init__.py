"""How many harmful mutants of correct apps the tests catch, with harm judged apart from the audit."""
