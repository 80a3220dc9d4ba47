"""The randomised experiment behind every proof. It knows passages only by number, and does no I/O.

| Module       | Its job                                                          |
|--------------|------------------------------------------------------------------|
| `masks`      | what each sample dropped, and the coins that chose that          |
| `hypotheses` | the ways in which passages could decide a claim                  |
| `belief`     | which of those fit the samples; it steers, and proves nothing    |
| `evidence`   | the tests that findings rest on, each with its error rate        |
| `target`     | one claim or outcome: what is shown of it, and what it needs     |
| `loop`       | the waves of samples that all the targets share                  |
"""
