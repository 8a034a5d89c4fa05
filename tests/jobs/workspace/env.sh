export FROM_SCRIPT=yes
