"""The genetic algorithm of Jon, Popel and Bojar (2023), with its operators and with ours."""
