extends: quick
