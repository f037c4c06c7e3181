from leastwise.models.fit import Made as Made
