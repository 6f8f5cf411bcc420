"""From users' log files to a data set: find, cut, parse, spill by campaign, count, assemble."""
