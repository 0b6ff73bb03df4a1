#!lua flags=allow-oom
-- Removes the requests to erase that the archive has carried out. One made again since then stays.
--
--   args.archive  The id of that archive.
--   args.done     A map from each request's ref to its time.
--
-- Replies with nil.
--include base

if args.archive ~= archive then
  return redis.error_reply(${OTHER_ARCHIVE})
end
for ref, time in pairs(args.done) do
  if tonumber(call('ZSCORE', key('erasures'), ref)) == time then
    call('ZREM', key('erasures'), ref)
  end
end
