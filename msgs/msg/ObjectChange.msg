string kind                 # appeared, moved or removed
uint32 id
builtin_interfaces/Time stamp        # of the view that showed it
