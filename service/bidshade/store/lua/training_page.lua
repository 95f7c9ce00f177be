-- The next training batches.
return read_page(KEYS[1], args.after, args.through)
