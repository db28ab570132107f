---
namespace: tuneprof
name: linux
version: 0.2.0
readme: README.md
authors:
  - The tuneprof project
description: Sets, rolls out and audits tuneprof's kernel tuning profiles
tags:
  - linux
  - infrastructure
