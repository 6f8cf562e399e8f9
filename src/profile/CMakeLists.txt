target_sources(weir_objects PRIVATE records.c report.c signals.c table.c tally.c)
