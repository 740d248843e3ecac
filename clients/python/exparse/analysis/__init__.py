"""Describes and checks files of records, as the commands ``infer``, ``stats`` and ``check`` do."""
