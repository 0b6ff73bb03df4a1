#!lua flags=allow-oom
-- Makes an archive the deployment's, unless it has another.
--
--   args.archive  The archive's id.
--   args.replace  True to do so even if it has another.
--
-- Replies with the id of the archive that it has now.
--include base

if archive == args.archive or (archive and not args.replace) then return archive end
call('SET', key('archive'), args.archive)
-- The records that are pending or dead now may not be listed in `changed`. See list_live.lua.
if call('EXISTS', key('lanes')) == 1 then call('ZADD', key('unlisted'), now, args.archive) end
return args.archive
