<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-lanescope">
    <comment>Lanescope capture</comment>
    <icon name="lanescope"/>
    <glob pattern="*.lanes"/>
    <magic priority="60">
      <match type="string" offset="0" value="\x89LANES\r\n"/>
    </magic>
  </mime-type>
</mime-info>
