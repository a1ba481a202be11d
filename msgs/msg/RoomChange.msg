# Something that `watch` found put down in the room, or taken from it.
builtin_interfaces/Time stamp        # of the image that showed it
ForegroundRegion region     # in that image; its kind is appeared or removed
uint32[] objects            # the ids in the object map of what appeared there
string reason               # why what appeared has no object
