"""Finding the sources and the question in another program's requests.

marking → requests → prompts → replies → questions, tags → chunks → lists → stretches
"""
